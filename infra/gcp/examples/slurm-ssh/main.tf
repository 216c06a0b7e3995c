# Keeps a Slurm controller's topology.conf, over ssh to its private address.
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

variable "vpc" {
  description = "The controller's network, and a subnetwork in the region."
  type        = object({ network = string, subnetwork = string })
}

variable "controller" {
  description = "Its private address, and its public host key as `ssh-ed25519 AAAA...`."
  type        = object({ address = string, host_key = string })
}

# Add the private key with `gcloud secrets versions add`, so that it stays out of the state.
resource "google_secret_manager_secret" "key" {
  project   = var.project_id
  secret_id = "fabricmap-ssh-key"

  replication {
    auto {}
  }
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  project_id = var.project_id
  region     = var.region
  vpc        = var.vpc
  config = {
    sources = {
      gpu = { provider = "gcp", params = { regions = [var.region] } }
    }
    targets = {
      slurm = {
        source = "gpu"
        engine = "slurm"
        params = {
          topologyConfigPath = "/etc/slurm/topology.conf"
          reconfigure        = true
          controller = {
            ssh = {
              host      = var.controller.address
              user      = "slurm"
              hostKey   = var.controller.host_key
              keySecret = google_secret_manager_secret.key.id
            }
          }
        }
      }
    }
  }
}

data "google_compute_subnetwork" "functions" {
  project = var.project_id
  region  = var.region
  name    = var.vpc.subnetwork
}

# An ingress rule cannot name a function by its tag, so this one names its subnetwork.
resource "google_compute_firewall" "ssh" {
  project            = var.project_id
  name               = "fabricmap-ssh"
  network            = var.vpc.network
  source_ranges      = [data.google_compute_subnetwork.functions.ip_cidr_range]
  destination_ranges = ["${var.controller.address}/32"]

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}
