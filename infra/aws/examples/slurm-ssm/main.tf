# Keeps topology.conf on the head node of a ParallelCluster, by SSM Run Command.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.28"
    }
  }
}

variable "cluster" {
  description = "Name of the ParallelCluster."
  type        = string
}

locals {
  cluster = { "parallelcluster:cluster-name" = var.cluster }
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  config = {
    sources = {
      gpu = { provider = "aws", params = { tags = local.cluster } }
    }
    targets = {
      slurm = {
        source = "gpu"
        engine = "slurm"
        params = {
          topologyConfigPath = "/opt/slurm/etc/topology.conf"
          reconfigure        = true
          controller         = { ssm = { tags = merge(local.cluster, { "parallelcluster:node-type" = "HeadNode" }) } }
        }
      }
    }
  }
}

output "url" {
  description = "For `fabricmap status --remote URL`."
  value       = module.fabricmap.url
}
