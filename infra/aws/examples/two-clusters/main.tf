# Labels two EKS clusters from one deployment. The second is in another account and region.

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
  description = "Name of the cluster in this account. Your kubeconfig has a context of that name."
  type        = string
}

variable "far" {
  description = "The other cluster's name and context, its region, and the AWS profile of its account."
  type        = object({ cluster = string, region = string, profile = string })
}

provider "aws" {
  alias   = "far"
  region  = var.far.region
  profile = var.far.profile
}

provider "kubernetes" {
  config_path    = "~/.kube/config"
  config_context = var.cluster
}

provider "kubernetes" {
  alias          = "far"
  config_path    = "~/.kube/config"
  config_context = var.far.cluster
}

data "aws_caller_identity" "near" {}

data "aws_caller_identity" "far" {
  provider = aws.far
}

locals {
  far_account = data.aws_caller_identity.far.account_id
  far_role    = "arn:aws:iam::${local.far_account}:role/fabricmap"
  far_cluster = "arn:aws:eks:${var.far.region}:${local.far_account}:cluster/${var.far.cluster}"
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true
  event_accounts         = [local.far_account]

  config = {
    sources = {
      near = { provider = "aws", params = { tags = { "aws:eks:cluster-name" = var.cluster } } }
      far = {
        provider = "aws"
        params   = { roleArn = local.far_role, regions = [var.far.region], tags = { "aws:eks:cluster-name" = var.far.cluster } }
      }
    }
    targets = {
      near = { source = "near", engine = "k8s", params = { cluster = { eks = var.cluster } } }
      far  = { source = "far", engine = "k8s", params = { cluster = { eks = local.far_cluster, roleArn = local.far_role } } }
    }
  }
}

# It trusts the functions' roles by their names, so that it need not wait for them to exist.
resource "aws_iam_role" "far" {
  provider = aws.far

  name = "fabricmap"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { AWS = "arn:aws:iam::${data.aws_caller_identity.near.account_id}:root" }
      Condition = { ArnLike = { "aws:PrincipalArn" = "arn:aws:iam::${data.aws_caller_identity.near.account_id}:role/fabricmap-*" } }
    }]
  })
}

resource "aws_iam_role_policy" "far" {
  provider = aws.far

  role = aws_iam_role.far.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = ["ec2:DescribeInstances", "ec2:DescribeInstanceTopology"], Resource = "*" },
      { Effect = "Allow", Action = "eks:DescribeCluster", Resource = local.far_cluster },
    ]
  })
}

resource "aws_eks_access_entry" "far" {
  provider = aws.far

  cluster_name      = var.far.cluster
  principal_arn     = aws_iam_role.far.arn
  kubernetes_groups = ["fabricmap"]
}

module "far_rbac" {
  source    = "../../../modules/rbac"
  providers = { kubernetes = kubernetes.far }

  name     = "fabricmap"
  rules    = module.fabricmap.rbac["publish-k8s"].rules
  subjects = [{ kind = "Group", name = "fabricmap" }]
}

module "far_events" {
  source    = "../../forward"
  providers = { aws = aws.far }

  event_bus = module.fabricmap.event_bus
}

output "url" {
  description = "For `fabricmap status --remote URL`."
  value       = module.fabricmap.url
}
