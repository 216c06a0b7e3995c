resource "aws_s3_bucket" "store" {
  bucket_prefix = "${var.name}-"
  force_destroy = var.force_destroy
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "store" {
  bucket                  = aws_s3_bucket.store.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "store" {
  bucket = aws_s3_bucket.store.id

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_policy" "tls_only" {
  bucket = aws_s3_bucket_public_access_block.store.bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.store.arn, "${aws_s3_bucket.store.arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false", "aws:PrincipalIsAWSService" = "false" } }
    }]
  })
}

resource "aws_s3_bucket_versioning" "store" {
  bucket = aws_s3_bucket.store.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "store" {
  bucket = aws_s3_bucket_versioning.store.bucket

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

resource "aws_s3_object" "config" {
  bucket       = aws_s3_bucket_versioning.store.bucket
  key          = module.packaging.document.key
  content      = module.packaging.document.content
  content_type = "application/json"

  # An object takes at most 10 tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }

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

  bucket      = aws_s3_bucket_versioning.store.bucket
  key         = "packages/${each.key}.zip"
  source      = module.packaging.packages[each.key].path
  source_hash = module.packaging.packages[each.key].fingerprint

  # An object takes at most 10 tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }
}
