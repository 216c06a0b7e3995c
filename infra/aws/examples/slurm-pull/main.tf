# Functions discover; the controller pulls from the bucket, and nothing can reach in to it.
#
# This is for a Slurm that you run yourself. For ParallelCluster see ../slurm-ssm. AWS PCS and
# HyperPod keep their own topology, and need no fabricmap.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.40"
    }
  }
}

variable "tags" {
  description = "Tags of the cluster's instances."
  type        = map(string)
}

variable "controller_role" {
  description = "Name of the controller's instance role."
  type        = string
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  config = {
    sources = {
      gpu = { provider = "aws", params = { tags = var.tags } }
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

resource "aws_iam_role_policy" "controller" {
  name   = "fabricmap"
  role   = var.controller_role
  policy = module.fabricmap.site_policies["controller"]
}

output "command" {
  description = "What to run on the controller."
  value       = "fabricmap serve --site controller -c ${module.fabricmap.config_url}"
}
