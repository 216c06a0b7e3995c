# The functions, each with its own service account, and the account that calls them.

locals {
  # A service account's id has at most 30 characters.
  account_ids = {
    for name in concat(keys(local.functions), ["invoker", "builder"]) : name => (
      length("${var.name}-${name}") <= 30
      ? "${var.name}-${name}"
      : "${substr("${var.name}-${name}", 0, 25)}-${substr(sha256(name), 0, 4)}"
    )
  }
  members = { for name, account in google_service_account.function : name => "serviceAccount:${account.email}" }

  environments = {
    for name, function in local.functions : name => merge(
      {
        FABRICMAP_CONFIG  = "gs://${local.bucket}/${google_storage_bucket_object.config.name}"
        FABRICMAP_INVOKER = google_service_account.invoker.email
        FABRICMAP_QUEUES = jsonencode({
          for worker in local.sends_to[name] : worker => { queue = local.queue_names[worker], url = local.urls[worker] }
        })
      },
      var.vpc != null && function.kind != "" ? { FABRICMAP_GCP_VPC = "${var.region}/${basename(var.vpc.network)}" } : {},
      name == "reader" ? { FABRICMAP_READ_ONLY = "1" } : {},
    )
  }
  services = merge(google_cloudfunctions2_function.this, { trigger = google_cloudfunctions2_function.trigger })

  # Cloud Run's deterministic address, since a function must know its own before it exists.
  urls = {
    for name in keys(local.functions) :
    name => "https://${var.name}-${name}-${local.project_number}.${var.region}.run.app"
  }
}

resource "google_service_account" "function" {
  for_each = local.functions

  project      = local.project
  account_id   = local.account_ids[each.key]
  display_name = "${var.name}: the ${each.key} function"
}

resource "google_service_account" "invoker" {
  project      = local.project
  account_id   = local.account_ids["invoker"]
  display_name = "${var.name}: signs the calls of Cloud Tasks and Pub/Sub"
}

resource "google_storage_bucket_object" "package" {
  for_each = local.functions

  bucket = local.bucket
  name   = "packages/${each.key}-${local.packages[each.key].fingerprint}.zip"
  source = local.packages[each.key].path

  lifecycle {
    # The name tells the content. A fresh folder has no zip to compare with.
    ignore_changes        = [detect_md5hash, source]
    create_before_destroy = true
  }
}

# This one is deployed first. A region's first function makes the bucket gcf-v2-sources-*, and any
# other that tries at the same time fails with 409.
resource "google_cloudfunctions2_function" "trigger" {
  project      = local.project
  location     = var.region
  name         = "${var.name}-trigger"
  labels       = var.tags
  kms_key_name = var.kms_key

  build_config {
    runtime           = "python312"
    entry_point       = "trigger"
    service_account   = google_service_account.builder.name
    docker_repository = google_artifact_registry_repository.images.id

    source {
      storage_source {
        bucket = local.bucket
        object = google_storage_bucket_object.package["trigger"].name
      }
    }
  }

  service_config {
    service_account_email = google_service_account.function["trigger"].email
    ingress_settings      = "ALLOW_INTERNAL_ONLY"
    available_cpu         = "1"
    available_memory      = "512Mi"
    timeout_seconds       = 60
    max_instance_count    = 3
    environment_variables = local.environments["trigger"]

    # A burst of events is cheapest in one process.
    max_instance_request_concurrency = 8
  }

  depends_on = [module.new_builder]
}

moved {
  from = google_cloudfunctions2_function.this["trigger"]
  to   = google_cloudfunctions2_function.trigger
}

resource "google_cloudfunctions2_function" "this" {
  for_each = { for name, function in local.functions : name => function if name != "trigger" }

  project      = local.project
  location     = var.region
  name         = "${var.name}-${each.key}"
  labels       = var.tags
  kms_key_name = var.kms_key

  build_config {
    runtime           = "python312"
    entry_point       = each.value.kind == "" ? each.value.step : "worker"
    service_account   = google_service_account.builder.name
    docker_repository = google_artifact_registry_repository.images.id

    source {
      storage_source {
        bucket = local.bucket
        object = google_storage_bucket_object.package[each.key].name
      }
    }
  }

  service_config {
    service_account_email = google_service_account.function[each.key].email
    ingress_settings      = each.value.step == "api" ? var.api_ingress : "ALLOW_INTERNAL_ONLY"
    available_cpu         = "1"
    available_memory      = "${var.memory_mb}Mi"
    timeout_seconds       = each.value.kind == "" ? 60 : ceil(module.packaging.seconds.lease)
    max_instance_count    = each.value.kind == "" ? 3 : local.tasks_at_once

    # A step may need all the memory.
    max_instance_request_concurrency = each.value.step == "api" ? 4 : 1

    environment_variables = local.environments[each.key]

    direct_vpc_egress = var.vpc != null && each.value.kind != "" ? "VPC_EGRESS_PRIVATE_RANGES_ONLY" : null

    dynamic "direct_vpc_network_interface" {
      for_each = var.vpc != null && each.value.kind != "" ? [var.vpc] : []
      content {
        network    = var.vpc.network
        subnetwork = var.vpc.subnetwork
        tags       = var.vpc.tags
      }
    }
  }

  depends_on = [google_cloudfunctions2_function.trigger]

  lifecycle {
    precondition {
      condition     = length("${var.name}-${each.key}") <= 49
      error_message = "${var.name}-${each.key} is over Cloud Run's 49 characters: shorten name."
    }

    precondition {
      condition     = module.packaging.seconds.lease <= 600
      error_message = "config: deadline must be at most 9m, since Cloud Tasks waits 10 minutes for a step."
    }
  }
}

resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = { for name, function in local.functions : name => function if function.step != "api" }

  project  = local.project
  location = var.region
  name     = local.services[each.key].name
  role     = "roles/run.invoker"
  member   = "serviceAccount:${google_service_account.invoker.email}"
}
