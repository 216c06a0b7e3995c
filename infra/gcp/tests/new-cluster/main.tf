terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33"
    }
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
  }
}

resource "google_container_cluster" "new" {
  name = "train"
}

module "fabricmap" {
  source = "../.."

  project_id = "demo-project"
  region     = "us-central1"
  config = {
    sources = { gpu = { provider = "gcp" } }
    targets = {
      labels = { source = "gpu", engine = "k8s", params = { cluster = { gke = google_container_cluster.new.id } } }
    }
  }
}
