# Functions discover; the controller pulls from the bucket, and needs no way in.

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
