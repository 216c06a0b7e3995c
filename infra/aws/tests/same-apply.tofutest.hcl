# OpenTofu reads this in place of same-apply.tftest.hcl: the mock providers of version 1.11 crash
# on a dynamic block that is unknown during plan.
