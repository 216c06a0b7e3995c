locals {
  states = {
    stale      = { missing = "breaching", description = "is older than maxAge, or the schedule has stopped. Run `fabricmap status`." }
    held       = { missing = "notBreaching", description = "has a plan that is held, because it would harm the scheduler. `fabricmap status` says why, and what to do." }
    failing    = { missing = "notBreaching", description = "fails in its discovery or publication. `fabricmap status` gives the error." }
    unused     = { missing = "notBreaching", description = "has a map that its scheduler will not act on. `fabricmap status` says what it lacks." }
    incomplete = { missing = "notBreaching", description = "has no place for some running GPU nodes. `fabricmap status` names them." }
  }
  health_alarms = {
    for pair in setproduct(keys(module.packaging.targets), keys(local.states)) :
    join("-", pair) => merge(local.states[pair[1]], { target = pair[0], state = pair[1] })
  }
}

# The trigger logs each target's health on every tick.
resource "aws_cloudwatch_log_metric_filter" "health" {
  for_each = toset(values(local.health_alarms)[*].state)

  name           = each.key
  log_group_name = aws_cloudwatch_log_group.this["trigger"].name
  pattern        = "{ $.message = \"target health\" }"

  metric_transformation {
    namespace  = "fabricmap/${var.name}"
    name       = each.key
    value      = "$.${each.key}"
    dimensions = { target = "$.target" }
  }
}

resource "aws_cloudwatch_metric_alarm" "health" {
  for_each = local.health_alarms

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = "The target ${each.value.target} ${each.value.description}"
  namespace           = aws_cloudwatch_log_metric_filter.health[each.value.state].metric_transformation[0].namespace
  metric_name         = each.value.state
  dimensions          = { target = each.value.target }
  statistic           = "Maximum"
  period              = local.seconds.schedule
  evaluation_periods  = 2 # one tick may fall just outside its period
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = each.value.missing
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = var.tags
}

resource "aws_cloudwatch_metric_alarm" "dead_letters" {
  alarm_name          = "${var.name}-dead-letters"
  alarm_description   = "A message or event failed on every try, in a way that the next tick does not mend. Read the functions' logs, then purge the queue."
  namespace           = "AWS/SQS"
  metric_name         = "ApproximateNumberOfMessagesVisible"
  dimensions          = { QueueName = aws_sqs_queue.dead_letters.name }
  statistic           = "Maximum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = var.tags
}
