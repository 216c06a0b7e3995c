# Functions discover; the controller pulls from the bucket, and needs no way in.
#
# Is it needed? Not on Cluster Toolkit (slurm-gcp), which keeps a topology.yaml of its own, and
# Slurm then ignores topology.conf. This is for a Slurm that you run yourself.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33"
    }
  }
}

variable "project_id" {
  description = "The project of the instances."
  type        = string
}

variable "region" {
  description = "Their region."
  type        = string
}

variable "controller_account" {
  description = "The address of the controller's service account."
  type        = string
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  project_id   = var.project_id
  region       = var.region
  site_members = { controller = "serviceAccount:${var.controller_account}" }
  config = {
    sources = {
      gpu = { provider = "gcp", params = { regions = [var.region] } }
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

output "command" {
  description = "To run on the controller, as a service."
  value       = "fabricmap serve --site controller -c ${module.fabricmap.config_url}"
}
