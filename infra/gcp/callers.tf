# Who may call the HTTP API: an operator all of it, a reader the routes that change nothing.

locals {
  reading_paths = [
    "/metrics", "/v1/answers", "/v1/cables", "/v1/graph", "/v1/lookup", "/v1/openapi.yaml", "/v1/outline", "/v1/page",
    "/v1/questions", "/v1/records", "/v1/status", "/v1/topology",
  ]

  operator_policy = {
    project   = local.project
    location  = var.region
    service   = google_cloudfunctions2_function.this["api"].name
    role      = "roles/run.invoker"
    condition = null
  }
  # A condition may have 12 operators, so 13 paths.
  reader_policy = merge(local.operator_policy, {
    condition = join(" || ", formatlist("request.path == '%s'", local.reading_paths))
  })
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

  condition {
    title      = "${var.name}-reader"
    expression = local.reader_policy.condition
  }
}
