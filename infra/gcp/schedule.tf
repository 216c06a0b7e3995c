# The schedule has a topic of its own, so that instance events cannot hide that it has stopped.

locals {
  # Cron has no period of 90 seconds or 90 minutes, so this rounds to a shorter one.
  minutes = max(1, floor(module.packaging.seconds.schedule / 60))
  cron = (
    local.minutes < 60 ? "*/${local.minutes} * * * *" :
    local.minutes < 1440 ? "0 */${floor(local.minutes / 60)} * * *" : "0 0 * * *"
  )
}

resource "google_pubsub_topic" "schedule" {
  project      = local.project
  name         = "${var.name}-schedule"
  labels       = var.tags
  kms_key_name = var.kms_key
}

resource "google_pubsub_subscription" "schedule" {
  project              = local.project
  name                 = "${var.name}-schedule"
  topic                = google_pubsub_topic.schedule.id
  labels               = var.tags
  ack_deadline_seconds = 70

  # No dead letters: a later tick does the work of one that is dropped.
  message_retention_duration = "1800s"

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

  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}

resource "google_cloud_scheduler_job" "schedule" {
  project   = local.project
  region    = local.queue_region
  name      = var.name
  schedule  = local.cron
  time_zone = "Etc/UTC"

  pubsub_target {
    topic_name = google_pubsub_topic.schedule.id
    attributes = { fabricmap = "schedule" }
  }

  depends_on = [google_pubsub_subscription.schedule]
}
