# fabricmap on Cloud Run functions. See docs/platforms/gcp.md.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33"
    }
    # For ../modules/rbac. Callers can pass or mock only a provider that is named here.
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
    random = {
      source  = "hashicorp/random"
      version = ">= 3.6"
    }
    # For ../modules/pause.
    time = {
      source  = "hashicorp/time"
      version = ">= 0.11"
    }
  }
}

module "packaging" {
  source = "../function-builder"

  on_demand = var.on_demand
  config    = var.config
  store     = "gs://${local.bucket}"
  plugins   = var.plugins
  packages  = var.packages
  platform  = { cloud = "gcp", manage_rbac = var.manage_rbac }
  runtime = merge(local.runtime, {
    # These are half of a package. A plugin may import any of them.
    only_for = { for name, globs in local.runtime.only_for : name => globs if length(var.plugins) == 0 }
  })
}

locals {
  # Cloud Build installs only the framework, from its requirements.txt. Everything else is in the zip.
  runtime = jsondecode(file("${path.module}/runtime.json"))

  # The readers' API is a function of its own, whose account may write nothing. See callers.tf.
  functions = merge(module.packaging.functions, { reader = module.packaging.functions.api })
  packages  = merge(module.packaging.packages, { reader = module.packaging.packages.api })
  workers   = { for name, function in local.functions : name => function if function.kind != "" }

  # From the enabled APIs, so that whatever names the project waits for them.
  project        = one(distinct([for api in google_project_service.api : api.project]))
  project_number = data.google_project.this.number
  unique_name    = "${var.name}-${random_id.deployment.hex}"
  role_prefix    = replace(local.unique_name, "-", "_")
}

resource "google_project_service" "api" {
  for_each = toset([
    "artifactregistry", "cloudbuild", "cloudfunctions", "cloudresourcemanager", "cloudscheduler",
    "cloudtasks", "iam", "logging", "monitoring", "pubsub", "run", "storage", "workloadidentity",
  ])

  project            = var.project_id
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

data "google_project" "this" {
  project_id = var.project_id
}

# Buckets share one namespace, and the name of a deleted queue or role stays taken for days.
resource "random_id" "deployment" {
  byte_length = 4
}
