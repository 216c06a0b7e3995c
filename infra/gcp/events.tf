# Pub/Sub carries instance changes, the bucket's writes and the schedule to the trigger.

locals {
  instance_methods = [
    "insert", "bulkInsert", "delete", "start", "startWithEncryptionKey", "stop", "suspend", "resume",
    "preempted", "hostError", "migrateOnHostMaintenance", "terminateOnHostMaintenance",
    "automaticRestart", "guestTerminate", "repair[.]recreateInstance",
  ]

  pubsub_agent = "serviceAccount:service-${local.project_number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic" "events" {
  project      = local.project
  name         = "${var.name}-events"
  labels       = var.tags
  kms_key_name = var.kms_key
}

resource "google_pubsub_subscription" "trigger" {
  project              = local.project
  name                 = "${var.name}-trigger"
  topic                = google_pubsub_topic.events.id
  labels               = var.tags
  ack_deadline_seconds = 70

  push_config {
    push_endpoint = local.urls["trigger"]

    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = local.urls["trigger"]
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "60s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters.id
    max_delivery_attempts = 30
  }

  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}

# Google makes this account at some time after Pub/Sub's first use. It must exist to be granted a role.
resource "google_workload_identity_service_agent" "pubsub" {
  parent = "projects/${local.project_number}/locations/global/serviceProducers/pubsub.googleapis.com"

  depends_on = [google_pubsub_topic.events]
}

# Projects from before April 2021 do not give Pub/Sub this by themselves.
resource "google_service_account_iam_member" "pubsub" {
  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountOpenIdTokenCreator"
  member             = local.pubsub_agent

  depends_on = [module.new_identities]
}

resource "google_pubsub_topic" "dead_letters" {
  project      = local.project
  name         = "${var.name}-dead-letters"
  labels       = var.tags
  kms_key_name = var.kms_key
}

resource "google_pubsub_subscription" "dead_letters" {
  project = local.project
  name    = "${var.name}-dead-letters"
  topic   = google_pubsub_topic.dead_letters.id
  labels  = var.tags

  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_topic_iam_member" "dead_letters" {
  project = local.project
  topic   = google_pubsub_topic.dead_letters.name
  role    = "roles/pubsub.publisher"
  member  = local.pubsub_agent

  depends_on = [module.new_identities]
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  project      = local.project
  subscription = google_pubsub_subscription.trigger.name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent

  depends_on = [module.new_identities]
}

# A sink, because Eventarc has no preemptions or host errors, and takes a trigger for each method.
resource "google_logging_project_sink" "instances" {
  for_each = toset(concat([var.project_id], local.instance_projects))

  project                = each.key
  name                   = local.unique_name
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.events.id}"
  unique_writer_identity = true

  # A call is logged when it starts and when it ends. Only the end matters. A bulk insert, as
  # slurm-gcp makes, may be regional and is about no one instance, so the resource type is left open.
  filter = <<-END
    protoPayload.serviceName = "compute.googleapis.com"
    protoPayload.methodName =~ "^([a-z0-9]+[.])?compute[.](instances|regionInstances)[.](${join("|", local.instance_methods)})$"
    (operation.last = true OR NOT operation.first = true)
  END
}

resource "google_pubsub_topic_iam_member" "sink" {
  for_each = google_logging_project_sink.instances

  project = local.project
  topic   = google_pubsub_topic.events.name
  role    = "roles/pubsub.publisher"
  member  = each.value.writer_identity
}

data "google_storage_project_service_account" "this" {
  project = local.project
}

resource "google_pubsub_topic_iam_member" "bucket" {
  project = local.project
  topic   = google_pubsub_topic.events.name
  role    = "roles/pubsub.publisher"
  member  = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"

  depends_on = [module.new_identities]
}

# A notification takes no suffix, so the trigger passes over the keys that mean nothing to it.
resource "google_storage_notification" "written" {
  for_each = toset(["deployed/", "v1/sources/", "v1/targets/"])

  bucket             = local.bucket
  topic              = google_pubsub_topic.events.id
  event_types        = ["OBJECT_FINALIZE"]
  object_name_prefix = each.key
  payload_format     = "NONE"

  depends_on = [google_pubsub_topic_iam_member.bucket]
}
