locals {
  # A message that meets a busy lease comes back each slot, and must outlast two leases.
  most_tries = min(1000, ceil(2 * local.seconds.lease / max(1, local.seconds.request_aggregation_delay)) + 5)
}

resource "aws_sqs_queue" "work" {
  for_each = local.workers

  name                       = "${var.name}-${each.key}"
  message_retention_seconds  = 4 * 86400
  sqs_managed_sse_enabled    = var.kms_key == null ? true : null
  kms_master_key_id          = var.kms_key
  visibility_timeout_seconds = local.worker_timeout + 30
  tags                       = var.tags

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters.arn
    maxReceiveCount     = local.most_tries
  })
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.name}-dead-letters"
  message_retention_seconds = 14 * 86400
  sqs_managed_sse_enabled   = var.kms_key == null ? true : null
  kms_master_key_id         = var.kms_key
  tags                      = var.tags
}

resource "aws_lambda_event_source_mapping" "work" {
  for_each = local.workers

  event_source_arn        = aws_sqs_queue.work[each.key].arn
  function_name           = aws_lambda_function.this[each.key].arn
  function_response_types = ["ReportBatchItemFailures"]
  batch_size              = 1 # so that a slow target holds up no other
  tags                    = var.tags

  scaling_config {
    maximum_concurrency = min(10, coalesce(var.max_concurrency, 10))
  }
}
