"""What gets deployed: adapters from one platform to the library, with no topology logic."""
