# Cloud Build turns each zip into an image. Its default account may have no rights, or far too many.

resource "google_service_account" "builder" {
  project      = local.project
  account_id   = local.account_ids["builder"]
  display_name = "${var.name}: builds the functions' images"
}

resource "google_artifact_registry_repository" "images" {
  project       = local.project
  location      = var.region
  repository_id = var.name
  format        = "DOCKER"
  kms_key_name  = var.kms_key
  labels        = var.tags
}

resource "google_artifact_registry_repository_iam_member" "builder" {
  project    = local.project
  location   = var.region
  repository = google_artifact_registry_repository.images.repository_id
  role       = "roles/artifactregistry.writer"
  member     = "serviceAccount:${google_service_account.builder.email}"

  depends_on = [module.new_identities]
}

resource "google_project_iam_member" "builder" {
  # Role => the buckets that it is limited to: those where the platform stages a function's source.
  for_each = {
    "roles/logging.logWriter"    = []
    "roles/storage.objectViewer" = ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-"]
  }

  project = local.project
  role    = each.key
  member  = "serviceAccount:${google_service_account.builder.email}"

  dynamic "condition" {
    for_each = length(each.value) > 0 ? [each.value] : []
    content {
      title      = "${var.name}-sources"
      expression = join(" || ", formatlist("resource.name.startsWith('projects/_/buckets/%s')", condition.value))
    }
  }

  depends_on = [module.new_identities]
}
