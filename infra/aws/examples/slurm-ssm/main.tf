# Keeps topology.yaml on the head node of a ParallelCluster, by SSM Run Command.
#
# Is it needed? Not for p6e-gb200 alone, for which ParallelCluster writes blocks itself. For other
# instance types it writes no topology. Use topology.yaml (Slurm 25.05 or later), and set no
# TopologyPlugin: a queue update deletes topology.conf, and slurmctld would not start without it.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.40"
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
          topologyConfigPath = "/opt/slurm/etc/topology.yaml"
          topologies         = { fabric = { plugin = "topology/tree", clusterDefault = true } }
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
