# The store, and who may touch which of its keys.

locals {
  makes_bucket = var.existing_bucket == null
  bucket       = local.makes_bucket ? google_storage_bucket.store[0].name : var.existing_bucket
}

moved {
  from = google_storage_bucket.store
  to   = google_storage_bucket.store[0]
}

resource "google_storage_bucket" "store" {
  count = local.makes_bucket ? 1 : 0

  project                     = local.project
  name                        = local.unique_name
  location                    = var.region
  labels                      = var.tags
  force_destroy               = var.force_destroy
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  versioning {
    enabled = true
  }

  dynamic "encryption" {
    for_each = compact([var.kms_key])
    content {
      default_kms_key_name = encryption.value
    }
  }

  lifecycle_rule {
    condition {
      days_since_noncurrent_time = 7
    }
    action {
      type = "Delete"
    }
  }
}

resource "google_storage_bucket_object" "config" {
  bucket       = local.bucket
  name         = module.packaging.document.key
  content      = module.packaging.document.content
  content_type = "application/json"

  lifecycle {
    create_before_destroy = true # the functions' previous revisions still read theirs
  }
}

locals {
  store_access = merge(
    module.packaging.store_access.functions,
    { reader = module.packaging.store_access.reader },
    { for name, keys in module.packaging.store_access.sites : "site-${name}" => keys },
  )
  # Holder => verb => patterns of keys. Replacing an object takes `create` and `delete`.
  object_verbs = {
    for holder, keys in local.store_access : holder => {
      get    = keys.read
      create = concat(keys.own, keys.write)
      delete = concat(keys.own, keys.write, keys.delete)
    }
  }

  # Holder => its bindings. A condition may have 12 operators, and no condition can narrow a list.
  objects = "projects/_/buckets/${local.bucket}/objects"
  bucket_bindings = {
    for holder, keys in local.object_verbs :
    holder => merge({ list = { role = google_project_iam_custom_role.objects["list"].name, condition = [] } }, [
      for verb, patterns in keys : {
        for number, chunk in chunklist(patterns, 6) : "${verb}-${number}" => {
          role = google_project_iam_custom_role.objects[verb].name
          condition = [join(" || ", [
            for pattern in chunk : format("(%s)", join(" && ", concat(
              ["resource.name.startsWith('${local.objects}/${split("*", pattern)[0]}')"],
              endswith(pattern, "*") ? [] : ["resource.name.endsWith('${split("*", pattern)[1]}')"],
            )))
          ])]
        }
      }
    ]...)
  }
  bucket_members = merge(local.members, { for site, member in var.site_members : "site-${site}" => member })
}

resource "google_project_iam_custom_role" "objects" {
  for_each = toset(["get", "list", "create", "delete"])

  project     = local.project
  role_id     = "${local.role_prefix}_${each.key}"
  title       = "${var.name}: ${each.key} objects"
  permissions = ["storage.objects.${each.key}"]

  lifecycle {
    precondition {
      condition     = length(setsubtract(keys(var.site_members), keys(module.packaging.sites))) == 0
      error_message = "Each key of site_members must be the runOn of a source or target."
    }
  }
}

resource "google_storage_bucket_iam_member" "store" {
  for_each = merge([
    for holder, bindings in local.bucket_bindings :
    { for key, binding in bindings : "${holder}/${key}" => merge(binding, { holder = holder }) }
    if contains(keys(local.bucket_members), holder)
  ]...)

  bucket = local.bucket
  role   = each.value.role
  member = local.bucket_members[each.value.holder]

  dynamic "condition" {
    for_each = each.value.condition
    content {
      title      = each.key
      expression = condition.value
    }
  }

  depends_on = [module.new_identities]

  lifecycle {
    create_before_destroy = true # a release may add a pattern, which replaces the binding
  }
}
