output "url" {
  description = "For `--remote`: the HTTP API's URL, or without `function_url` its function's ARN. Callers need `operator_policy`."
  value       = var.function_url ? aws_lambda_function_url.api[0].function_url : aws_lambda_function.this["api"].arn
}

output "store" {
  description = "The bucket, for `--store`."
  value       = local.store
}

output "config_url" {
  description = "The configuration as deployed, for `-c`. A site reads it when it starts."
  value       = "${local.store}/${aws_s3_object.current_config.key}"
}

output "roles" {
  description = "Function name => its role's ARN."
  value       = { for name, role in aws_iam_role.this : name => role.arn }
}

output "rbac" {
  description = "Function name => name, rules, subjects and namespaced for infra/modules/rbac, with its clusters and role_arn."
  value       = local.rbac

  precondition {
    condition     = !var.manage_rbac || length(distinct(values(local.cluster_arns))) <= 1
    error_message = "One kubernetes provider reaches one cluster. Set manage_rbac = false, and call infra/modules/rbac for each cluster."
  }
}

locals {
  api = aws_lambda_function.this["api"].arn
  calling = concat(
    [
      for action, condition in {
        "lambda:InvokeFunctionUrl" = { StringEquals = { "lambda:FunctionUrlAuthType" = "AWS_IAM" } }
        "lambda:InvokeFunction"    = { Bool = { "lambda:InvokedViaFunctionUrl" = "true" } }
      } : { Effect = "Allow", Action = action, Resource = local.api, Condition = condition } if var.function_url
    ],
    [for action in ["lambda:InvokeFunction"] : { Effect = "Allow", Action = action, Resource = local.api } if !var.function_url],
  )
  reading = concat(
    [
      { Effect = "Allow", Action = "s3:ListBucket", Resource = [local.bucket] },
      { Effect = "Allow", Action = "s3:GetObject", Resource = formatlist("${local.bucket}/%s", module.packaging.store_access.reader.read) },
    ],
    local.key_statements.reading,
  )
}

output "caller_policy" {
  description = "An IAM policy that lets a user or role call the HTTP API."
  value       = jsonencode({ Version = "2012-10-17", Statement = local.calling })
}

output "reader_policy" {
  description = "An IAM policy that changes nothing. IAM cannot tell a URL's routes apart, so it reads the bucket: use `-c` with `config_url`."
  value       = jsonencode({ Version = "2012-10-17", Statement = local.reading })
}

output "operator_policy" {
  description = "Both of those: every verb by `--remote`."
  value       = jsonencode({ Version = "2012-10-17", Statement = concat(local.calling, local.reading) })
}

output "event_bus" {
  description = "Where ./forward sends the instance events of another account or region."
  value       = "arn:${local.partition}:events:${local.here}:event-bus/default"
}

output "site_policies" {
  description = "Each `runOn` name => the IAM policy that its `fabricmap serve --site NAME` needs for the bucket."
  value = {
    for site, actions in local.object_actions.sites : site => jsonencode({
      Version = "2012-10-17"
      Statement = concat(
        [{ Effect = "Allow", Action = "s3:ListBucket", Resource = [local.bucket] }],
        [
          for action, patterns in actions :
          { Effect = "Allow", Action = action, Resource = formatlist("${local.bucket}/%s", distinct(patterns)) }
        ],
        local.key_statements.writing,
      )
    })
  }
}
