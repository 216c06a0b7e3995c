# Sends one account's and region's instance events to a deployment in another.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.40"
    }
  }
}

variable "event_bus" {
  description = "The deployment's `event_bus` output. For another account, list this one in its `event_accounts`."
  type        = string
}

variable "name" {
  description = "Starts the names of the rule and the role."
  type        = string
  default     = "fabricmap"
}

variable "tags" {
  description = "Tags for the rule and the role."
  type        = map(string)
  default     = {}
}

variable "permissions_boundary" {
  description = "ARN of a policy that bounds the role."
  type        = string
  default     = null
}

variable "role_path" {
  description = "The path of every role, such as /service/."
  type        = string
  default     = "/"

  validation {
    condition     = can(regex("^/([!-~]+/)?$", var.role_path))
    error_message = "role_path must begin and end with a slash."
  }
}

resource "aws_cloudwatch_event_rule" "instances" {
  name          = "${var.name}-forward"
  event_pattern = jsonencode(jsondecode(file("${path.module}/instances.json")))
  tags          = var.tags
}

resource "aws_iam_role" "forward" {
  name_prefix          = "${var.name}-forward-"
  path                 = var.role_path
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "events.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "forward" {
  name = "fabricmap"
  role = aws_iam_role.forward.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "events:PutEvents", Resource = var.event_bus }]
  })
}

resource "aws_cloudwatch_event_target" "bus" {
  rule     = aws_cloudwatch_event_rule.instances.name
  arn      = var.event_bus
  role_arn = aws_iam_role.forward.arn
}
