data "oci_objectstorage_namespace" "this" {
  compartment_id = var.tenancy_id
}

locals {
  namespace = data.oci_objectstorage_namespace.this.namespace
  bucket    = one(concat(oci_objectstorage_bucket.this[*].name, data.oci_objectstorage_bucket.existing[*].name))
  store     = "oci://${local.bucket}@${local.namespace}"

  makes_bucket       = var.existing_bucket == null
  bucket_compartment = local.makes_bucket ? var.compartment_id : data.oci_objectstorage_bucket.existing[0].compartment_id
}

data "oci_objectstorage_bucket" "existing" {
  count = local.makes_bucket ? 0 : 1

  namespace = local.namespace
  name      = var.existing_bucket

  lifecycle {
    postcondition {
      condition     = self.object_events_enabled
      error_message = "existing_bucket emits no object events, so a site's graph or a rollback would wait for the hourly schedule. Turn them on."
    }
    postcondition {
      condition     = var.kms_key == null || self.kms_key_id == var.kms_key
      error_message = "existing_bucket is not encrypted with kms_key. Assign that key to the bucket, or leave kms_key out."
    }
  }
}

moved {
  from = oci_objectstorage_bucket.this
  to   = oci_objectstorage_bucket.this[0]
}

resource "oci_objectstorage_bucket" "this" {
  count = local.makes_bucket ? 1 : 0

  compartment_id        = var.compartment_id
  namespace             = local.namespace
  name                  = var.name
  access_type           = "NoPublicAccess"
  versioning            = "Enabled"
  object_events_enabled = true
  kms_key_id            = var.kms_key
  freeform_tags         = var.tags
  defined_tags          = var.defined_tags

  depends_on = [module.new_key_policy]
}

resource "oci_objectstorage_object_lifecycle_policy" "this" {
  # OCI refuses it until Object Storage itself may delete in the bucket.
  count = var.manage_policies && local.makes_bucket ? 1 : 0

  namespace = local.namespace
  bucket    = local.bucket

  rules {
    name        = "old-versions"
    target      = "previous-object-versions"
    action      = "DELETE"
    time_amount = 7
    time_unit   = "DAYS"
    is_enabled  = true
  }

  rules {
    name        = "claims-of-dead-waiters"
    target      = "objects"
    action      = "DELETE"
    time_amount = 1
    time_unit   = "DAYS"
    is_enabled  = true

    object_name_filter {
      inclusion_prefixes = ["queue/"]
    }
  }

  depends_on = [oci_identity_policy.this]
}

resource "oci_objectstorage_object" "config" {
  namespace    = local.namespace
  bucket       = local.bucket
  object       = module.packaging.document.key
  content      = module.packaging.document.content
  content_type = "application/json"

  lifecycle {
    create_before_destroy = true

    precondition {
      condition     = contains([1, 2, 3, 4, 6, 8, 12, 24], local.hours)
      error_message = "config: OCI schedules hourly at best, so schedule must be 1h, 2h, 3h, 4h, 6h, 8h, 12h or 24h."
    }
  }
}

# Tells the waiter where the other functions are. They know it by their environment.
resource "oci_objectstorage_object" "directory" {
  namespace    = local.namespace
  bucket       = local.bucket
  object       = "config/functions.json"
  content      = jsonencode({ for name in local.delivered_to : name => local.urls[name] })
  content_type = "application/json"
}
