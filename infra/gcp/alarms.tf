# Alarms for dead letters, targets that need attention, and a schedule that has stopped.

locals {
  own_logs = <<-END
    resource.type = "cloud_run_revision"
    resource.labels.location = "${var.region}"
    resource.labels.service_name = (${join(" OR ", [for name in keys(local.functions) : jsonencode("${var.name}-${name}")])})
  END
  health   = "jsonPayload.message = \"target health\""

  # Cloud Logging keeps a line that has only a message, a time and a severity as text.
  given_up = "(textPayload =~ \"^dead letter\" OR jsonPayload.message =~ \"^dead letter\")"

  log_alarms = {
    "a step was given up"           = local.given_up
    "a plan is held"                = "${local.health} jsonPayload.held = 1"
    "a target is older than maxAge" = "${local.health} jsonPayload.stale = 1"
    "a target is failing"           = "${local.health} jsonPayload.failing = 1"
    "a published map is unused"     = "${local.health} jsonPayload.unused = 1"
    "a map lacks running GPU nodes" = "${local.health} jsonPayload.incomplete = 1"
  }
}

resource "google_monitoring_alert_policy" "logged" {
  for_each = local.log_alarms

  project               = local.project
  display_name          = "${var.name}: ${each.key}"
  combiner              = "OR"
  notification_channels = var.alarm_actions
  user_labels           = var.tags

  dynamic "documentation" {
    for_each = startswith(each.value, local.health) ? ["$${log.extracted_label.target}"] : []
    content {
      subject = "${var.name}, target ${documentation.value}: ${each.key}"
      content = "Run `fabricmap status --target ${documentation.value} --remote URL` for the cause, and what to do."
    }
  }

  conditions {
    display_name = each.key

    condition_matched_log {
      filter           = "${local.own_logs}${each.value}"
      label_extractors = startswith(each.value, local.health) ? { target = "EXTRACT(jsonPayload.target)" } : {}
    }
  }

  alert_strategy {
    auto_close = "${min(604800, max(1800, 2 * 60 * local.minutes))}s"

    notification_rate_limit {
      period = "3600s"
    }
  }
}

resource "google_monitoring_alert_policy" "dead_events" {
  project               = local.project
  display_name          = "${var.name}: an event was given up"
  combiner              = "OR"
  notification_channels = var.alarm_actions
  user_labels           = var.tags

  conditions {
    display_name = "dead letters are waiting"

    condition_threshold {
      filter          = <<-END
        resource.type = "pubsub_subscription"
        AND resource.labels.subscription_id = "${google_pubsub_subscription.dead_letters.name}"
        AND metric.type = "pubsub.googleapis.com/subscription/num_undelivered_messages"
      END
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"
    }
  }
}

# A target's age is logged on the schedule, so its alarm cannot tell that the schedule has stopped.
resource "google_monitoring_alert_policy" "silence" {
  project               = local.project
  display_name          = "${var.name}: the schedule has stopped"
  combiner              = "OR"
  notification_channels = var.alarm_actions
  user_labels           = var.tags

  # Monitoring waits 23.5 hours at most.
  enabled = local.minutes < 1380

  conditions {
    display_name = "no tick was handled for maxAge"

    condition_absent {
      filter   = <<-END
        resource.type = "pubsub_subscription"
        AND resource.labels.subscription_id = "${google_pubsub_subscription.schedule.name}"
        AND metric.type = "pubsub.googleapis.com/subscription/push_request_count"
        AND metric.labels.response_class = "ack"
      END
      duration = "${60 * min(1410, max(local.minutes + 10, ceil(module.packaging.seconds.max_age / 60)))}s"

      aggregations {
        alignment_period     = "60s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }
    }
  }
}
