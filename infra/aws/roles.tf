locals {
  # Only through these services, so that nobody can decrypt anything else with the key.
  key_statements = {
    for use, actions in { reading = ["kms:Decrypt"], writing = ["kms:Decrypt", "kms:GenerateDataKey"] } : use => [
      for key in compact([var.kms_key]) : {
        Effect    = "Allow"
        Action    = actions
        Resource  = [key]
        Condition = { StringEquals = { "kms:ViaService" = formatlist("%s.${data.aws_region.this.region}.amazonaws.com", ["s3", "secretsmanager", "sqs"]) } }
      }
    ]
  }

  # Holder => S3 action => patterns of keys.
  object_actions = {
    for group in ["functions", "sites"] : group => {
      for name, keys in module.packaging.store_access[group] : name => {
        "s3:GetObject"    = keys.read
        "s3:PutObject"    = concat(keys.own, keys.write)
        "s3:DeleteObject" = concat(keys.own, keys.delete)
      }
    }
  }

  # Each of these has its own statement, which names resources. The other needs take none.
  scoped_actions = ["eks:DescribeCluster", "ssm:SendCommand", "sts:AssumeRole"]

  statements = {
    for name, f in local.functions : name => concat(
      [
        {
          Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
          Resource = ["${aws_cloudwatch_log_group.this[name].arn}:*"]
        },
        # With no prefix: S3 answers "no such key" only to those who may list.
        { Action = ["s3:ListBucket"], Resource = [local.bucket] },
        # Answers that are too large for Lambda.
        { Action = ["s3:GetObject", "s3:PutObject"], Resource = name == "api" ? ["${local.bucket}/answers/*"] : [] },
        {
          Action = ["sqs:SendMessage"]
          Resource = concat(
            [for other in module.packaging.sends_to[name] : aws_sqs_queue.work[other].arn],
            name == "trigger" ? [aws_sqs_queue.dead_letters.arn] : [],
          )
        },
        {
          Action   = ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"]
          Resource = [for other, queue in aws_sqs_queue.work : queue.arn if other == name]
        },
        { Action = sort(setsubtract(f.needs.aws, local.scoped_actions)), Resource = ["*"] },
        { Action = ["sts:AssumeRole"], Resource = f.needs.roles },
        {
          Action = ["secretsmanager:GetSecretValue"]
          # An ARN may be written without its random suffix.
          Resource = flatten([for secret in f.needs.secrets : [secret, "${secret}-??????"]])
        },
        {
          Action   = ["eks:DescribeCluster"]
          Resource = [for cluster in lookup(local.clusters_of, name, []) : local.cluster_arns[cluster]]
        },
      ],
      [
        for action, patterns in local.object_actions.functions[name] :
        { Action = [action], Resource = formatlist("${local.bucket}/%s", patterns) }
      ],
      local.key_statements.writing,
      [for statement in local.ssm_statements : statement if contains(f.needs.aws, "ssm:SendCommand")],
      [for statement in local.vpc_statements : statement if var.vpc != null && f.kind != ""],
    )
  }

  # Lambda makes the function's interfaces with its role. The function's own code may not.
  interface_actions = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
  ]
  vpc_statements = [
    { Action = local.interface_actions, Resource = ["*"] },
    {
      Effect    = "Deny"
      Action    = local.interface_actions
      Resource  = ["*"]
      Condition = { ArnLike = { "lambda:SourceFunctionArn" = "arn:${local.partition}:lambda:${local.here}:function:${var.name}-*" } }
    },
  ]
}

resource "aws_iam_role" "this" {
  for_each = local.functions

  # Roles are global, so the same name in a second region needs another.
  name                 = "${var.name}-${each.key}-${substr(sha256(local.here), 0, 6)}"
  path                 = var.role_path
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "this" {
  for_each = local.functions

  name = "fabricmap"
  role = aws_iam_role.this[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      for statement in local.statements[each.key] : merge({ Effect = "Allow" }, statement)
      if length(statement.Action) > 0 && length(statement.Resource) > 0
    ]
  })
}
