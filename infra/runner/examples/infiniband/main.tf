# Labels each GPU node with its place in an InfiniBand fabric.

terraform {
  required_version = ">= 1.9"

  required_providers {
    helm = {
      source  = "hashicorp/helm"
      version = ">= 3.0"
    }
  }
}

variable "kubeconfig" {
  description = "The cluster's kubeconfig file."
  type        = string
}

variable "image" {
  description = "The repository to which you pushed the image."
  type        = string
}

provider "helm" {
  kubernetes = { config_path = var.kubeconfig }
}

module "fabricmap" {
  source = "../.."

  image = { repository = var.image }
  values = {
    provider = {
      name   = "infiniband-k8s"
      params = { nodeSelector = { "nvidia.com/gpu.present" = "true" } }
    }
    engine = { name = "k8s" }
  }
}

output "url" {
  description = "The HTTP API, inside the cluster."
  value       = module.fabricmap.url
}
