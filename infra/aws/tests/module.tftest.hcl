# Wiring that the test against moto does not reach. With every package given, no program runs.

mock_provider "kubernetes" {}

mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }
  mock_data "aws_region" {
    defaults = { region = "us-east-1" }
  }
  mock_resource "aws_s3_bucket" {
    defaults = { id = "maps", arn = "arn:aws:s3:::maps" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::123456789012:role/mock" }
  }
  mock_resource "aws_lambda_function" {
    defaults = { arn = "arn:aws:lambda:us-east-1:123456789012:function:mock" }
  }
  mock_resource "aws_sqs_queue" {
    defaults = { arn = "arn:aws:sqs:us-east-1:123456789012:mock" }
  }
  mock_resource "aws_cloudwatch_event_rule" {
    defaults = { arn = "arn:aws:events:us-east-1:123456789012:rule/mock" }
  }
}

variables {
  # Any file will do, and spares the build.
  packages = { api = "main.tf", trigger = "main.tf", discover-aws = "main.tf", publish-k8s = "main.tf", publish-slurm = "main.tf" }
  config = {
    schedule = "1m"
    sources  = { gpu = { provider = "aws" } }
    targets = {
      east = { source = "gpu", engine = "k8s", params = { cluster = { eks = "east" } } }
      west = { source = "gpu", engine = "k8s", params = { cluster = { eks = "arn:aws:eks:us-west-2:123456789012:cluster/west" } } }
      slurm = {
        source = "gpu"
        engine = "slurm"
        params = { topologyConfigPath = "/opt/slurm/etc/topology.conf", controller = { ssm = "i-0abc" } }
      }
    }
  }
}

run "two_clusters_need_their_own_rbac" {
  command         = plan
  expect_failures = [output.rbac]
}

run "two_clusters_of_one_name_are_two" {
  command = plan
  variables {
    packages = {}
    config = {
      sources = { gpu = { provider = "aws" } }
      targets = {
        east = { source = "gpu", engine = "k8s", params = { cluster = { eks = "train" } } }
        west = { source = "gpu", engine = "k8s", params = { cluster = { eks = "arn:aws:eks:us-west-2:123456789012:cluster/train" } } }
      }
    }
  }
  expect_failures = [output.rbac]
}

run "in_a_vpc" {
  variables {
    manage_rbac   = false
    function_url  = false
    alarm_actions = ["arn:aws:sns:us-east-1:123456789012:oncall"]
    vpc           = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
  }

  assert {
    condition     = [for name, f in aws_lambda_function.this : name if length(f.vpc_config) > 0] == ["discover-aws", "publish-k8s", "publish-slurm"]
    error_message = "Only the workers run in the VPC."
  }
  assert {
    condition     = [for name, p in aws_iam_role_policy.this : name if strcontains(p.policy, "ec2:CreateNetworkInterface")] == ["discover-aws", "publish-k8s", "publish-slurm"]
    error_message = "Only the workers' roles make interfaces."
  }
  assert {
    condition     = toset([for entry in aws_eks_access_entry.this : entry.cluster_name]) == toset(["east", "west"]) && length(module.rbac) == 0
    error_message = "Each cluster gets an access entry, and RBAC is left to the caller."
  }
  assert {
    condition = flatten([
      for statement in jsondecode(aws_iam_role_policy.this["publish-slurm"].policy).Statement :
      statement.Resource if contains(statement.Action, "ssm:SendCommand")
    ]) == ["arn:aws:ssm:us-east-1:123456789012:document/maps", "arn:aws:ec2:us-east-1:123456789012:instance/i-0abc"]
    error_message = "SendCommand is for one document on one instance."
  }
  assert {
    condition     = jsondecode(aws_ssm_document.slurm[0].content).parameters.Path.allowedValues == ["/opt/slurm/etc/topology.conf"]
    error_message = "The document fixes the path."
  }
  assert {
    condition     = aws_cloudwatch_event_rule.this["schedule"].schedule_expression == "rate(1 minute)"
    error_message = "EventBridge wants the singular."
  }
  assert {
    condition = alltrue([
      for name, queue in aws_sqs_queue.work :
      jsondecode(queue.redrive_policy).maxReceiveCount * 15 > 2 * 300 && queue.visibility_timeout_seconds > aws_lambda_function.this[name].timeout
    ])
    error_message = "Retries outlast two leases, and a message stays hidden while its function runs."
  }
  assert {
    condition     = length(aws_lambda_function_url.api) == 0 && aws_s3_bucket_public_access_block.store[0].restrict_public_buckets
    error_message = "A region without function URLs gets none, and the bucket is private."
  }
  assert {
    condition     = alltrue([for alarm in concat([aws_cloudwatch_metric_alarm.dead_letters], values(aws_cloudwatch_metric_alarm.health)) : length(alarm.alarm_actions) == 1])
    error_message = "Every alarm notifies."
  }
  assert {
    condition     = aws_cloudwatch_metric_alarm.health["west-held"].dimensions.target == "west" && strcontains(aws_cloudwatch_metric_alarm.health["west-held"].alarm_description, "target west")
    error_message = "An alarm names its target."
  }
  assert {
    condition     = jsondecode(aws_lambda_invocation.refresh.input).wait == 300
    error_message = "When the plan could not check all of the configuration, the apply waits."
  }
}

run "a_new_bucket_under_a_key" {
  variables {
    manage_rbac = false
    kms_key     = "arn:aws:kms:us-east-1:123456789012:key/k"
  }

  assert {
    condition     = one(one(aws_s3_bucket_server_side_encryption_configuration.store[0].rule).apply_server_side_encryption_by_default).kms_master_key_id == var.kms_key
    error_message = "The bucket is encrypted with the key."
  }
  assert {
    condition     = strcontains(output.reader_policy, "kms:Decrypt") && !strcontains(output.reader_policy, "kms:GenerateDataKey")
    error_message = "A reader may decrypt, and no more."
  }
}

run "forwarding_keeps_to_the_companys_rules" {
  command = plan

  module {
    source = "./forward"
  }

  variables {
    event_bus            = "arn:aws:events:us-east-1:123456789012:event-bus/default"
    permissions_boundary = "arn:aws:iam::123456789012:policy/bound"
    role_path            = "/service/"
  }

  assert {
    condition     = aws_iam_role.forward.permissions_boundary == var.permissions_boundary && aws_iam_role.forward.path == "/service/"
    error_message = "The role has the boundary and the path."
  }
}
