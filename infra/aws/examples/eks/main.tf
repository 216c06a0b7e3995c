# Keeps the topology labels of an EKS cluster's nodes.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.40"
    }
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = "~> 3.0"
    }
  }
}

variable "cluster" {
  description = "Name of the EKS cluster."
  type        = string
}

data "aws_eks_cluster" "this" {
  name = var.cluster
}

# Only for making the function's ClusterRole, as whoever runs Terraform.
provider "kubernetes" {
  host                   = data.aws_eks_cluster.this.endpoint
  cluster_ca_certificate = base64decode(data.aws_eks_cluster.this.certificate_authority[0].data)

  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "aws"
    args        = ["eks", "get-token", "--cluster-name", var.cluster]
  }
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  config = {
    sources = {
      gpu = { provider = "aws", params = { tags = { "aws:eks:cluster-name" = var.cluster } } }
    }
    targets = {
      labels = { source = "gpu", engine = "k8s", params = { cluster = { eks = var.cluster } } }
    }
  }
}

output "url" {
  description = "For `fabricmap status --remote URL`."
  value       = module.fabricmap.url
}
