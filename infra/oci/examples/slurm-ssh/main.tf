# Keeps topology.conf on a Slurm controller, over ssh.
#
# Is it needed? Not on oci-hpc, which keeps a topology.yaml of its own, and Slurm then ignores
# topology.conf. This is for a Slurm that you run yourself.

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

  config = {
    sources = {
      gpu = { provider = "oci", params = { compartments = [var.compartment_id] } }
    }
    targets = {
      slurm = {
        source = "gpu"
        engine = "slurm"
        params = {
          topologyConfigPath = "/etc/slurm/topology.conf"
          reconfigure        = true
          controller = {
            ssh = { host = var.controller, user = "slurm", keySecret = var.key_secret_id, hostKey = var.host_key }
          }
        }
      }
    }
  }
}
