locals {
  health = {
    for key, alarm in {
      stale      = { missing = "breaching", description = "A target is older than maxAge, or the schedule has stopped. Run `fabricmap status`." }
      held       = { missing = "notBreaching", description = "A plan is held, because it would harm the scheduler. `fabricmap status` says why, and what to do." }
      failing    = { missing = "notBreaching", description = "A target's discovery or publication is failing. `fabricmap status` gives the error." }
      unused     = { missing = "notBreaching", description = "A scheduler will not act on its published map. `fabricmap status` says what it lacks." }
      incomplete = { missing = "notBreaching", description = "A source knows no place for some running GPU nodes. `fabricmap status` names them." }
    } : key => alarm if length(module.packaging.targets) > 0
  }
}

# The trigger logs each target's health on every tick.
resource "aws_cloudwatch_log_metric_filter" "health" {
  for_each = local.health

  name           = each.key
  log_group_name = aws_cloudwatch_log_group.this["trigger"].name
  pattern        = "{ $.message = \"target health\" }"

  metric_transformation {
    namespace = "fabricmap/${var.name}"
    name      = each.key
    value     = "$.${each.key}"
  }
}

resource "aws_cloudwatch_metric_alarm" "health" {
  for_each = local.health

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = aws_cloudwatch_log_metric_filter.health[each.key].metric_transformation[0].namespace
  metric_name         = each.key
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
  alarm_description   = "A message or event failed on every try. Read the functions' logs, then purge the queue."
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
