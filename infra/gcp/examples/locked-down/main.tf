# Discovers under a company's rules: its own key and bucket, an API for internal callers only, and
# no program but Terraform. The controller pulls. See docs/platforms/review.md.
#
# Is it needed? Not on Cluster Toolkit (slurm-gcp), which keeps a topology.yaml of its own.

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

variable "dist" {
  description = "The folder that `make dist` wrote."
  type        = string
}

variable "kms_key" {
  description = "The company's key. The service agents of Cloud Run functions, Cloud Run, Artifact Registry, Cloud Storage and Pub/Sub may use it."
  type        = string
}

variable "bucket" {
  description = "A bucket with uniform access, whose default key is that one."
  type        = string
}

variable "controller_account" {
  description = "The address of the controller's service account."
  type        = string
}

variable "callers" {
  description = "The members who may call all of the API, and those who may only read."
  type        = object({ operators = list(string), readers = list(string) })
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  project_id = var.project_id
  region     = var.region
  packages   = { for function, zip in jsondecode(file("${var.dist}/fabricmap-gcp-x86_64.json")) : function => "${var.dist}/${zip}" }

  kms_key         = var.kms_key
  existing_bucket = var.bucket
  api_ingress     = "ALLOW_INTERNAL_ONLY"
  api_invokers    = var.callers.operators
  api_readers     = var.callers.readers
  site_members    = { controller = "serviceAccount:${var.controller_account}" }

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
