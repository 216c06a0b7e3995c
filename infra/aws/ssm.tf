locals {
  controllers = module.packaging.ssm_controllers

  ssm_statements = concat(
    [
      { Action = ["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], Resource = ["${local.bucket}/ssm/*"] },
      {
        Action = ["ssm:SendCommand"]
        Resource = concat(
          ["arn:${local.partition}:ssm:${local.here}:document/${local.bucket_name}"],
          distinct([
            for id in compact(local.controllers[*].instance) :
            startswith(id, "mi-") ? "arn:${local.partition}:ssm:${local.here}:managed-instance/${id}" : "arn:${local.partition}:ec2:${local.here}:instance/${id}"
          ]),
        )
      },
    ],
    [
      for controller in local.controllers : {
        Action    = ["ssm:SendCommand"]
        Resource  = ["arn:${local.partition}:ec2:${local.here}:instance/*"]
        Condition = { StringEquals = { for key, value in controller.tags : "ssm:resourceTag/${key}" => value } }
      } if controller.instance == null
    ],
  )

  # Without topologyConfigPath the engine only reads, and names the usual file.
  topology_files = distinct([for controller in local.controllers : coalesce(controller.path, "/etc/slurm/topology.conf")])
}

resource "aws_ssm_document" "slurm" {
  count = contains(keys(local.functions), "publish-slurm") ? 1 : 0

  name          = local.bucket_name # which is how the function knows it
  document_type = "Command"
  tags          = var.tags
  content = jsonencode(yamldecode(templatefile("${path.module}/ssm-document.yaml", {
    bucket_url = "https://${local.bucket_name}.s3.${data.aws_region.this.region}.${data.aws_partition.this.dns_suffix}"
    paths      = jsonencode(coalescelist(local.topology_files, ["none"]))
    script     = base64gzip(file("${path.module}/../../shared/fabricmap/backends/controller/fabricmap-slurm"))
  })))

  lifecycle {
    precondition {
      condition     = !can(regex("^(aws|amazon|amzn)", local.bucket_name))
      error_message = "The document is named after the bucket, and Systems Manager reserves names that start with aws, amazon or amzn. Use another existing_bucket."
    }
    precondition {
      condition     = alltrue([for path in local.topology_files : can(regex("^(/[A-Za-z0-9_+@=,-][A-Za-z0-9_.+@=,-]*)+$", path))])
      error_message = "By SSM, topologyConfigPath must be a plain absolute path of letters, digits and _.+@=,-."
    }
  }
}
