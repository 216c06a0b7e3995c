"""What the store holds, and whose it is: keys, records, leases, overrides and retention."""
