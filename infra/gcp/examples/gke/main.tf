# Labels the nodes of a GKE cluster whose DNS endpoint is open.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33"
    }
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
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

variable "cluster" {
  description = "The name of a regional cluster."
  type        = string
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  project_id = var.project_id
  region     = var.region
  config = {
    sources = {
      gpu = {
        provider = "gcp"
        params = {
          regions            = [var.region]
          labels             = { goog-k8s-cluster-name = var.cluster }
          domainMachineTypes = ["a4x-*"]
        }
      }
    }
    targets = {
      labels = {
        source = "gpu"
        engine = "k8s"
        params = { cluster = { gke = data.google_container_cluster.this.id } }
      }
    }
  }
}

data "google_container_cluster" "this" {
  project  = var.project_id
  location = var.region
  name     = var.cluster
}

# For the function's role and binding in the cluster.
provider "kubernetes" {
  host = "https://${data.google_container_cluster.this.control_plane_endpoints_config[0].dns_endpoint_config[0].endpoint}"

  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "gke-gcloud-auth-plugin"
  }
}

output "url" {
  description = "For `fabricmap status --remote`."
  value       = module.fabricmap.url
}
