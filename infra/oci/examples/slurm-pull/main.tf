# The Slurm controller pulls from the bucket; nothing connects to it.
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
        runOn  = "controller"
        params = { topologyConfigPath = "/etc/slurm/topology.conf", reconfigure = true }
      }
    }
  }
}

resource "oci_identity_dynamic_group" "controller" {
  compartment_id = var.tenancy_id
  name           = "fabricmap-controller"
  description    = "The Slurm controller"
  matching_rule  = "instance.id = '${var.controller_id}'"
}

resource "oci_identity_policy" "controller" {
  compartment_id = var.tenancy_id
  name           = "fabricmap-controller"
  description    = "Lets the Slurm controller pull its topology"
  statements = [
    for grant in module.fabricmap.site_policies.controller :
    "Allow dynamic-group id ${oci_identity_dynamic_group.controller.id} ${grant}"
  ]
}
