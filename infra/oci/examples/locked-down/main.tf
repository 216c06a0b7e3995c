# Discovers under a company's rules: its own key, bucket and defined tags, and no program but
# Terraform. The controller pulls. See docs/platforms/review.md.
#
# Is it needed? Not on oci-hpc, which keeps a topology.yaml of its own.

terraform {
  required_version = ">= 1.9"

  required_providers {
    oci = {
      source  = "oracle/oci"
      version = ">= 8.3, < 10"
    }
  }
}

provider "oci" {
  region = var.region
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  tenancy_id     = var.tenancy_id
  compartment_id = var.compartment_id
  region         = var.region
  vcn            = { subnet_ids = [var.subnet_id] }
  packages       = { api = var.api_image, trigger = var.api_image, discover-oci = var.worker_image }

  kms_key            = var.kms_key
  existing_bucket    = var.bucket
  defined_tags       = { "Finance.CostCenter" = var.cost_center }
  log_retention_days = 180

  config = {
    sources = {
      gpu = { provider = "oci", params = { compartments = [var.compartment_id] } }
    }
    targets = {
      slurm = {
        source = "gpu"
        engine = "slurm"
        runOn  = "controller"
        params = { topologyConfigPath = "/etc/slurm/topology.conf", reconfigure = true }
      }
    }
  }
}
