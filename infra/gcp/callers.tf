# Who may call the HTTP API: an operator all of it, a reader the routes that change nothing.
#
# Readers have a function of their own. A binding's condition could tell the routes apart, but the
# provider reads a Cloud Run policy without asking for conditions, so every apply would fail.

locals {
  operator_policy = {
    project   = local.project
    location  = var.region
    service   = google_cloudfunctions2_function.this["api"].name
    role      = "roles/run.invoker"
    condition = null
  }
  reader_policy = merge(local.operator_policy, { service = google_cloudfunctions2_function.this["reader"].name })
}

resource "google_cloud_run_v2_service_iam_member" "api" {
  count = length(var.api_invokers)

  project  = local.project
  location = var.region
  name     = local.operator_policy.service
  role     = local.operator_policy.role
  member   = var.api_invokers[count.index]
}

resource "google_cloud_run_v2_service_iam_member" "api_reader" {
  count = length(var.api_readers)

  project  = local.project
  location = var.region
  name     = local.reader_policy.service
  role     = local.reader_policy.role
  member   = var.api_readers[count.index]
}
