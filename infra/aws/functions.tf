locals {
  worker_timeout  = ceil(local.seconds.deadline) + 40
  waiting_seconds = coalesce(var.wait_for_first_refresh, module.packaging.is_prebuilt) ? var.first_refresh_seconds : 0
}

resource "aws_cloudwatch_log_group" "this" {
  for_each = local.functions

  name              = "/aws/lambda/${var.name}-${each.key}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.kms_key
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  for_each = local.functions

  function_name     = "${var.name}-${each.key}"
  role              = aws_iam_role.this[each.key].arn
  runtime           = "python3.12"
  architectures     = [var.architecture]
  handler           = "functions.aws.${each.value.kind == "" ? each.key : "worker"}.handler"
  memory_size       = each.key == "trigger" ? 256 : var.memory_mb
  timeout           = each.value.kind == "" ? 60 + (each.key == "trigger" ? local.waiting_seconds : 0) : local.worker_timeout
  s3_bucket         = aws_s3_object.package[each.key].bucket
  s3_key            = aws_s3_object.package[each.key].key
  s3_object_version = aws_s3_object.package[each.key].version_id
  source_code_hash  = module.packaging.packages[each.key].fingerprint # an existing bucket may have no versions
  kms_key_arn       = var.kms_key
  tags              = var.tags

  reserved_concurrent_executions = coalesce(var.max_concurrency, -1)

  environment {
    variables = {
      FABRICMAP_CONFIG = "${local.store}/${aws_s3_object.config.key}"
      FABRICMAP_QUEUES = jsonencode({ for name, queue in aws_sqs_queue.work : name => queue.url })

      FABRICMAP_MOST_TRIES = local.most_tries
    }
  }

  dynamic "vpc_config" {
    for_each = var.vpc != null && each.value.kind != "" ? [var.vpc] : []
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.this]
}

resource "aws_lambda_function_url" "api" {
  count = var.function_url ? 1 : 0

  function_name      = aws_lambda_function.this["api"].function_name
  authorization_type = "AWS_IAM"
}
