terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.40"
    }
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
  }
}

data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

module "packaging" {
  source = "../function-builder"

  on_demand = var.on_demand
  config    = var.config
  store     = local.store
  packages  = var.packages
  plugins   = var.plugins
  platform  = { cloud = "aws", account = local.account, manage_rbac = var.manage_rbac }
  runtime = merge(local.runtime, {
    platform = "${var.architecture == "arm64" ? "aarch64" : "x86_64"}-manylinux_2_34"
    # A plugin may need anything.
    keep = length(var.plugins) > 0 ? ["*"] : local.runtime.keep
  })
}

locals {
  runtime   = jsondecode(file("${path.module}/runtime.json"))
  partition = data.aws_partition.this.partition
  account   = data.aws_caller_identity.this.account_id
  here      = "${data.aws_region.this.region}:${local.account}"
  store     = "s3://${local.bucket_name}"

  seconds   = module.packaging.seconds
  functions = module.packaging.functions
  workers   = { for name, function in local.functions : name => function if function.kind != "" }
}
