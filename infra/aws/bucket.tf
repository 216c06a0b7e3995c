locals {
  makes_bucket = var.existing_bucket == null
  bucket_name  = local.makes_bucket ? aws_s3_bucket.store[0].id : var.existing_bucket
  bucket       = "arn:${local.partition}:s3:::${local.bucket_name}"
}

resource "aws_s3_bucket" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket_prefix = "${var.name}-"
  force_destroy = var.force_destroy
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket                  = local.bucket_name
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket = local.bucket_name

  rule {
    bucket_key_enabled = var.kms_key != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = var.kms_key == null ? "AES256" : "aws:kms"
      kms_master_key_id = var.kms_key
    }
  }
}

resource "aws_s3_bucket_policy" "tls_only" {
  count = local.makes_bucket ? 1 : 0

  bucket = aws_s3_bucket_public_access_block.store[0].bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [local.bucket, "${local.bucket}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false", "aws:PrincipalIsAWSService" = "false" } }
    }]
  })
}

resource "aws_s3_bucket_versioning" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket = local.bucket_name

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "store" {
  count = local.makes_bucket ? 1 : 0

  bucket = aws_s3_bucket_versioning.store[0].bucket

  # Every lease makes a version.
  rule {
    id     = "old-versions"
    status = "Enabled"
    filter {}

    noncurrent_version_expiration {
      noncurrent_days = 7
    }
    expiration {
      expired_object_delete_marker = true
    }
    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }
  }

  dynamic "rule" {
    for_each = toset(["answers", "ssm"])
    content {
      id     = rule.key
      status = "Enabled"

      filter {
        prefix = "${rule.key}/"
      }
      expiration {
        days = 1
      }
      noncurrent_version_expiration {
        noncurrent_days = 1
      }
    }
  }
}

resource "aws_s3_bucket_logging" "store" {
  count = var.access_log_bucket == null ? 0 : 1

  bucket        = local.bucket_name
  target_bucket = var.access_log_bucket
  target_prefix = "${var.name}/"
}

resource "aws_s3_object" "config" {
  bucket       = local.bucket_name
  key          = module.packaging.document.key
  content      = module.packaging.document.content
  content_type = "application/json"

  # An object takes at most 10 tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  depends_on = [aws_s3_bucket_server_side_encryption_configuration.store, aws_s3_bucket_versioning.store]

  lifecycle {
    # The functions read the old one until they have moved.
    create_before_destroy = true

    precondition {
      condition     = alltrue([for name, f in local.workers : length(setsubtract(f.needs.clusters, local.named_clusters[name][*].eks)) == 0])
      error_message = "On AWS, each cluster in config must be given as `cluster.eks`. Leave any other to a site (runOn)."
    }
    precondition {
      condition     = local.seconds.deadline >= 10 && local.seconds.deadline <= 860
      error_message = "On Lambda, the deadline in config must be from 10s to 14m20s."
    }
    precondition {
      condition     = local.seconds.schedule % 60 == 0 && local.seconds.schedule <= 86400
      error_message = "On AWS, the schedule in config must be a whole number of minutes, and at most 24h."
    }
  }
}

# For sites and people, whose commands should not change with the configuration.
resource "aws_s3_object" "current_config" {
  bucket       = aws_s3_object.config.bucket
  key          = "config/current.json"
  content      = module.packaging.document.content
  content_type = "application/json"

  # An object takes at most 10 tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }
}

resource "aws_s3_object" "package" {
  for_each = local.functions

  bucket      = local.bucket_name
  key         = "packages/${each.key}.zip"
  source      = module.packaging.packages[each.key].path
  source_hash = module.packaging.packages[each.key].fingerprint

  # An object takes at most 10 tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }

  depends_on = [aws_s3_bucket_server_side_encryption_configuration.store, aws_s3_bucket_versioning.store]
}
