# Pauses, and then reads what the trigger has last said of the first refresh.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33"
    }
    # For ../../modules/pause.
    time = {
      source  = "hashicorp/time"
      version = ">= 0.11"
    }
  }
}

variable "object" {
  description = "Where the trigger writes its verdict."
  type        = object({ bucket = string, name = string })
}

variable "generation" {
  description = "The generation of the object that started this refresh. A verdict on another one does not count."
  type        = string
}

variable "seconds" {
  description = "How long to pause first."
  type        = number
}

module "pause" {
  source = "../../modules/pause"

  seconds = ceil(var.seconds)
  after   = var.generation
}

data "google_storage_bucket_object_content" "verdict" {
  bucket = var.object.bucket
  name   = var.object.name

  depends_on = [module.pause]
}

locals {
  verdict    = try(jsondecode(data.google_storage_bucket_object_content.verdict.content), {})
  is_current = try(local.verdict.generation, "") == var.generation
}

output "is_final" {
  description = "Whether the refresh has passed, or the trigger has given up."
  value       = local.is_current ? local.verdict.final : false
}

output "problems" {
  description = "What is wrong, in `doctor`'s words; empty if the refresh has passed."
  value       = local.is_current ? local.verdict.problems : "fabricmap is deployed, but its trigger has not answered; see that function's log"
}
