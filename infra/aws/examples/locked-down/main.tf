# Keeps a Slurm controller's topology.conf under a company's rules: its own key, bucket, role path
# and boundary, no URL, and no program but Terraform. See docs/platforms/review.md.
#
# Is it needed? On ParallelCluster, see ../slurm-ssm. AWS PCS and HyperPod need no fabricmap.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.40"
    }
  }
}

variable "dist" {
  description = "The folder that `make dist` wrote."
  type        = string
}

variable "cluster_tags" {
  description = "Tags of the cluster's instances."
  type        = map(string)
}

variable "controller" {
  description = "The controller's instance id, and the path of topology.conf on it."
  type        = object({ instance = string, topology_file = string })
}

variable "kms_key" {
  description = "ARN of the company's key. Its policy admits this account's IAM policies, and CloudWatch Logs."
  type        = string
}

variable "bucket" {
  description = "A bucket that is encrypted with that key, and sends its events to EventBridge."
  type        = string
}

variable "access_log_bucket" {
  description = "The bucket for access logs."
  type        = string
}

variable "permissions_boundary" {
  description = "ARN of the policy that bounds every role."
  type        = string
}

variable "vpc" {
  description = "Subnets with endpoints for s3, sqs, ec2 and ssm, and their security groups."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  architecture = "x86_64"
  packages     = { for function, zip in jsondecode(file("${var.dist}/fabricmap-aws-x86_64.json")) : function => "${var.dist}/${zip}" }

  kms_key              = var.kms_key
  existing_bucket      = var.bucket
  access_log_bucket    = var.access_log_bucket
  permissions_boundary = var.permissions_boundary
  role_path            = "/fabricmap/"
  max_concurrency      = 4
  log_retention_days   = 365
  function_url         = false
  vpc                  = var.vpc

  config = {
    sources = {
      gpu = { provider = "aws", params = { tags = var.cluster_tags } }
    }
    targets = {
      slurm = {
        source = "gpu"
        engine = "slurm"
        params = {
          topologyConfigPath = var.controller.topology_file
          reconfigure        = true
          controller         = { ssm = var.controller.instance }
        }
      }
    }
  }
}

output "url" {
  description = "The API function's ARN, for `fabricmap status --remote`."
  value       = module.fabricmap.url
}

output "operator_policy" {
  description = "What an operator's role needs for that."
  value       = module.fabricmap.operator_policy
}
