terraform {
  required_version = ">= 1.9"

  required_providers {
    # A function's `image` and a rule's `actions.actions` are deprecated, so 10 may drop them.
    oci = {
      source  = "oracle/oci"
      version = ">= 8.3, < 10"
    }
    # Used by ../modules/rbac. Named here so that a caller can pass or mock it.
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
    # For ../modules/pause.
    time = {
      source  = "hashicorp/time"
      version = ">= 0.11"
    }
  }
}
