# Applies with prebuilt packages, so no program runs. tests/functions/gcp runs the trigger's side.

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789012" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/demo-project/serviceAccounts/account@project.iam.gserviceaccount.com" }
  }
  mock_resource "google_logging_project_sink" {
    defaults = { writer_identity = "serviceAccount:logging@example.com" }
  }
  mock_resource "google_storage_bucket_object" {
    defaults = { generation = 1700000000000007 }
  }
  mock_data "google_storage_bucket_object_content" {
    defaults = { content = "{\"generation\": \"1700000000000007\", \"final\": true, \"problems\": \"\"}" }
  }
}

mock_provider "kubernetes" {}
mock_provider "time" {}

variables {
  project_id = "demo-project"
  region     = "us-central1"
}

run "company_rules" {
  variables {
    packages        = { api = "main.tf", trigger = "main.tf", discover-gcp = "main.tf" }
    config          = { sources = { gpu = { provider = "gcp" } } }
    kms_key         = "projects/keys/locations/us-central1/keyRings/ring/cryptoKeys/key"
    existing_bucket = "theirs"
    api_ingress     = "ALLOW_INTERNAL_ONLY"
  }

  assert {
    condition     = length(google_storage_bucket.store) == 0 && output.store == "gs://theirs"
    error_message = "The existing bucket is the store."
  }

  assert {
    condition = alltrue([
      for resource in concat(values(local.services), [
        google_artifact_registry_repository.images, google_pubsub_topic.events, google_pubsub_topic.schedule, google_pubsub_topic.dead_letters,
      ]) : resource.kms_key_name == var.kms_key
    ])
    error_message = "The key encrypts all that takes one."
  }

  assert {
    condition     = alltrue([for function in local.services : function.service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY"])
    error_message = "No function can be called from outside."
  }

  assert {
    condition     = length(terraform_data.first_refresh) == 1 && module.first_reading[0].is_final
    error_message = "The apply waits for the verdict, and passes with it."
  }
}

run "a_verdict_on_an_earlier_deployment_does_not_count" {
  module {
    source = "./verdict"
  }

  variables {
    object     = { bucket = "theirs", name = "first-refresh/verdict.json" }
    generation = "1700000000000008"
    seconds    = 0
  }

  assert {
    condition     = !output.is_final && strcontains(output.problems, "has not answered")
    error_message = "It is not taken for a pass."
  }
}
