# These keep an earlier release's resources in place.

moved {
  from = aws_lambda_function_url.api
  to   = aws_lambda_function_url.api[0]
}

moved {
  from = aws_s3_bucket.store
  to   = aws_s3_bucket.store[0]
}

moved {
  from = aws_s3_bucket_public_access_block.store
  to   = aws_s3_bucket_public_access_block.store[0]
}

moved {
  from = aws_s3_bucket_server_side_encryption_configuration.store
  to   = aws_s3_bucket_server_side_encryption_configuration.store[0]
}

moved {
  from = aws_s3_bucket_policy.tls_only
  to   = aws_s3_bucket_policy.tls_only[0]
}

moved {
  from = aws_s3_bucket_versioning.store
  to   = aws_s3_bucket_versioning.store[0]
}

moved {
  from = aws_s3_bucket_lifecycle_configuration.store
  to   = aws_s3_bucket_lifecycle_configuration.store[0]
}

moved {
  from = aws_lambda_permission.bucket
  to   = aws_lambda_permission.bucket[0]
}

moved {
  from = aws_s3_bucket_notification.store
  to   = aws_s3_bucket_notification.store[0]
}
