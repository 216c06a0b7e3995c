locals {
  topics = length(var.alarm_actions) > 0 ? var.alarm_actions : oci_ons_notification_topic.alarms[*].id

  alarming = ["stale", "held", "failing", "unused", "incomplete"]

  ticks = { namespace = "fabricmap", metric = "TargetHealth_${replace(var.name, "-", "_")}" }

  alarms = {
    dead-letters = {
      namespace = "oci_faas"
      body      = "The waiter gave up on a message, or the trigger failed. The log says why."
      query     = "FunctionResponseCount[5m]{resourceId =~ \"${oci_functions_function.wait.id}|${local.trigger}\", responseType = \"Error\"}.sum() > 0"
    }
    silent = {
      namespace = local.ticks.namespace
      body      = "The schedule has not started the trigger, so nothing reports stale targets."
      query     = "${local.ticks.metric}[${min(24, 2 * local.hours)}h].grouping().absent(3d)"
    }
  }
}

resource "oci_ons_notification_topic" "alarms" {
  count = length(var.alarm_actions) > 0 ? 0 : 1

  compartment_id = var.compartment_id
  name           = var.name
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

resource "oci_monitoring_alarm" "this" {
  for_each = { for name in ["dead-letters", "silent"] : name => local.alarms[name] }

  compartment_id        = var.compartment_id
  metric_compartment_id = var.compartment_id
  display_name          = "${var.name}-${each.key}"
  namespace             = each.value.namespace
  query                 = each.value.query
  body                  = each.value.body
  severity              = "ERROR"
  destinations          = local.topics
  is_enabled            = true
  freeform_tags         = var.tags
  defined_tags          = var.defined_tags
}

# OCI refuses a connector on a log that has no entry yet. The first refresh writes some.
module "first_log_entries" {
  source = "../modules/pause"

  seconds = var.log_wait_seconds
  after   = oci_logging_log.functions.id

  depends_on = [oci_functions_invoke_function.refresh]
}

# Each tick logs every target's health. The line of one that needs attention goes to the topic.
resource "oci_sch_service_connector" "alerts" {
  count = max(1, length(var.alarm_actions))

  compartment_id = var.compartment_id
  display_name   = "${var.name}-health-${count.index}"
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags

  source {
    kind = "logging"

    log_sources {
      compartment_id = var.compartment_id
      log_group_id   = oci_logging_log_group.this.id
      log_id         = oci_logging_log.functions.id
    }
  }

  tasks {
    kind      = "logRule"
    condition = join(" or ", formatlist("data.message = '*\"%s\": 1*'", local.alarming))
  }

  target {
    kind                       = "notifications"
    topic_id                   = local.topics[count.index]
    enable_formatted_messaging = true
  }

  depends_on = [module.first_log_entries]
}

# Counts those lines, which only a tick writes. The trigger's own metrics count instance events too.
resource "oci_sch_service_connector" "ticks" {
  compartment_id = var.compartment_id
  display_name   = "${var.name}-ticks"
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags

  source {
    kind = "logging"

    log_sources {
      compartment_id = var.compartment_id
      log_group_id   = oci_logging_log_group.this.id
      log_id         = oci_logging_log.functions.id
    }
  }

  tasks {
    kind      = "logRule"
    condition = "data.message = '*\"target health\"*'"
  }

  target {
    kind             = "monitoring"
    compartment_id   = var.compartment_id
    metric_namespace = local.ticks.namespace
    metric           = local.ticks.metric
  }

  depends_on = [module.first_log_entries]
}
