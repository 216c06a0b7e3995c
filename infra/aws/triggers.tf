locals {
  trigger = aws_lambda_function.this["trigger"]
  minutes = local.seconds.schedule / 60

  sites_sources = [for name, source in module.packaging.sources : name if source.run_on != null]
  rules = merge(
    { schedule = { schedule = "rate(${local.minutes} minute${local.minutes == 1 ? "" : "s"})", pattern = null } },
    {
      for name in ["instances"] : name => {
        schedule = null
        pattern  = jsonencode(jsondecode(file("${path.module}/forward/instances.json")))
      } if anytrue([for source in module.packaging.sources : source.run_on == null])
    },
    # A bucket has one list of notifications, so that of an existing bucket is not ours to replace.
    {
      for name in ["writes"] : name => {
        schedule = null
        pattern = jsonencode({
          source      = ["aws.s3"]
          detail-type = ["Object Created"]
          detail = {
            bucket = { name = [local.bucket_name] }
            object = { key = concat([{ suffix = "/order.json" }], formatlist("v1/sources/%s/head.json", local.sites_sources)) }
          }
        })
      } if !local.makes_bucket
    },
  )
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.rules

  name                = "${var.name}-${each.key}"
  event_pattern       = each.value.pattern
  schedule_expression = each.value.schedule
  tags                = var.tags
}

# A forwarded event keeps its source, so the rule above matches it too.
resource "aws_cloudwatch_event_permission" "forwarded" {
  for_each = toset(var.event_accounts)

  statement_id = "${var.name}-${each.key}"
  principal    = each.key
}

resource "aws_lambda_permission" "rule" {
  for_each = local.rules

  statement_id  = each.key
  action        = "lambda:InvokeFunction"
  function_name = local.trigger.function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.this[each.key].arn
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = local.rules

  rule = aws_cloudwatch_event_rule.this[each.key].name
  arn  = local.trigger.arn

  depends_on = [aws_lambda_permission.rule]
}

resource "aws_lambda_permission" "bucket" {
  count = local.makes_bucket ? 1 : 0

  statement_id   = "bucket"
  action         = "lambda:InvokeFunction"
  function_name  = local.trigger.function_name
  principal      = "s3.amazonaws.com"
  source_arn     = local.bucket
  source_account = local.account
}

# For writers that cannot reach the queues: a site with a new graph, and the command line.
resource "aws_s3_bucket_notification" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket = local.bucket_name

  dynamic "lambda_function" {
    for_each = merge(
      { "v1/targets/" = "/order.json" },
      { for name in local.sites_sources : "v1/sources/${name}/" => "/head.json" },
    )
    content {
      lambda_function_arn = local.trigger.arn
      events              = ["s3:ObjectCreated:*"]
      filter_prefix       = lambda_function.key
      filter_suffix       = lambda_function.value
    }
  }

  depends_on = [aws_lambda_permission.bucket]
}

resource "aws_lambda_function_event_invoke_config" "trigger" {
  function_name                = local.trigger.function_name
  maximum_event_age_in_seconds = 3600

  destination_config {
    on_failure {
      destination = aws_sqs_queue.dead_letters.arn
    }
  }
}

resource "aws_lambda_invocation" "refresh" {
  function_name = local.trigger.function_name
  input         = jsonencode({ source = "fabricmap", "detail-type" = "Deployed", account = local.account, wait = local.waiting_seconds })
  triggers = merge(
    { config = module.packaging.document.key },
    { for name, package in module.packaging.packages : name => package.fingerprint },
  )

  depends_on = [aws_lambda_event_source_mapping.work, aws_eks_access_entry.this, aws_ssm_document.slurm, module.rbac]
}
