# Labels the nodes of an OKE cluster.

terraform {
  required_version = ">= 1.9"

  required_providers {
    oci = {
      source  = "oracle/oci"
      version = ">= 8.3, < 10"
    }
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
  }
}

provider "oci" {
  region = var.region
}

# Only for the role and its binding. `oci ce cluster create-kubeconfig` writes this file.
provider "kubernetes" {
  config_path    = "~/.kube/config"
  config_context = var.kube_context
}

module "fabricmap" {
  source = "../.."

  wait_for_first_refresh = true

  tenancy_id     = var.tenancy_id
  compartment_id = var.compartment_id
  region         = var.region
  vcn            = { subnet_ids = [var.subnet_id] }

  config = {
    sources = {
      gpu = { provider = "oci", params = { compartments = [var.compartment_id] } }
    }
    targets = {
      labels = { source = "gpu", engine = "k8s", params = { cluster = { oke = var.cluster_id } } }
    }
  }
}
