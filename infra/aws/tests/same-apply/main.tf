terraform {
  required_version = ">= 1.9"

  required_providers {
    aws        = { source = "hashicorp/aws", version = ">= 6.40" }
    kubernetes = { source = "hashicorp/kubernetes", version = ">= 2.30" }
  }
}

resource "terraform_data" "controller" {
  input = "i-0abc"
}

module "fabricmap" {
  source = "../.."

  config = {
    sources = { gpu = { provider = "aws" } }
    targets = {
      labels = { source = "gpu", engine = "k8s", params = { cluster = { eks = "train" } } }
      slurm  = { source = "gpu", engine = "slurm", params = { controller = { ssm = terraform_data.controller.output } } }
    }
  }
}

module "slinky" {
  source = "../../../modules/rbac"

  name     = "slinky"
  rules    = ["/nodes:list", "slurm:/pods/exec:create", "slurm:/pods/exec:get", "slurm:/pods:list"]
  subjects = [{ kind = "User", name = "app" }]
}
