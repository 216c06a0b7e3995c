# A root that makes the compartment and the cluster too, so their OCIDs are unknown during plan.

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

resource "terraform_data" "made" {
  input = { compartment = "ocid1.compartment.oc1..c", cluster = "ocid1.cluster.oc1.iad.k" }
}

module "fabricmap" {
  source = "../.."

  tenancy_id     = "ocid1.tenancy.oc1..t"
  compartment_id = terraform_data.made.output.compartment
  region         = "us-ashburn-1"
  vcn            = { subnet_ids = ["ocid1.subnet.oc1.iad.s"] }
  config = {
    sources = { gpu = { provider = "oci", params = { compartments = [terraform_data.made.output.compartment] } } }
    targets = { labels = { source = "gpu", engine = "k8s", params = { cluster = { oke = terraform_data.made.output.cluster } } } }
  }
}
