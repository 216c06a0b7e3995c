# Starts a refresh after each deployment, and waits for its verdict.
#
# Terraform cannot call the trigger, so the two talk through the bucket: see functions/gcp/verdict.py.

locals {
  waits      = coalesce(var.wait_for_first_refresh, module.packaging.is_prebuilt)
  deployment = sha256(jsonencode([module.packaging.document.key, values(local.packages)[*].fingerprint]))
}

# Its notification starts the refresh. The trigger deletes it after a failure, so that the next apply tries again.
resource "google_storage_bucket_object" "deployed" {
  bucket  = local.bucket
  name    = "deployed/${local.waits ? "wait-${var.first_refresh_seconds}/" : ""}${local.deployment}.json"
  content = "{}"

  depends_on = [
    google_cloud_tasks_queue_iam_member.sender,
    google_cloudfunctions2_function.this,
    google_project_iam_member.reach,
    google_pubsub_subscription.trigger,
    google_secret_manager_secret_iam_member.reader,
    google_service_account_iam_member.pubsub,
    google_service_account_iam_member.sender,
    google_storage_bucket_iam_member.store,
    google_storage_bucket_iam_member.verdict,
    google_storage_bucket_object.verdict,
    google_storage_notification.written,
    module.rbac,
  ]
}

# The trigger writes over it. It is made here, because Terraform fails on reading a missing object.
resource "google_storage_bucket_object" "verdict" {
  count = local.waits ? 1 : 0

  bucket  = local.bucket
  name    = "first-refresh/verdict.json"
  content = "{}"

  lifecycle {
    ignore_changes = [content, content_type, detect_md5hash]
  }
}

resource "google_storage_bucket_iam_member" "verdict" {
  for_each = {
    for verb, prefixes in { get = ["deployed/", "first-refresh/"], create = ["first-refresh/"], delete = ["deployed/", "first-refresh/"] } :
    verb => prefixes if local.waits
  }

  bucket = local.bucket
  role   = google_project_iam_custom_role.objects[each.key].name
  member = local.members["trigger"]

  condition {
    title      = "trigger/verdict-${each.key}"
    expression = join(" || ", formatlist("resource.name.startsWith('${local.objects}/%s')", each.value))
  }

  depends_on = [module.new_identities]
}

# Terraform has no loop that waits, so it reads four times. Once the verdict is final, it pauses no more.
# The last pause has time for one more delivery to the trigger.
module "first_reading" {
  source = "./verdict"
  count  = local.waits ? 1 : 0

  object     = google_storage_bucket_object.verdict[0]
  generation = google_storage_bucket_object.deployed.generation
  seconds    = var.first_refresh_seconds * 0.1
}

module "second_reading" {
  source = "./verdict"
  count  = local.waits ? 1 : 0

  object     = google_storage_bucket_object.verdict[0]
  generation = google_storage_bucket_object.deployed.generation
  seconds    = module.first_reading[0].is_final ? 0 : var.first_refresh_seconds * 0.15
}

module "third_reading" {
  source = "./verdict"
  count  = local.waits ? 1 : 0

  object     = google_storage_bucket_object.verdict[0]
  generation = google_storage_bucket_object.deployed.generation
  seconds    = module.second_reading[0].is_final ? 0 : var.first_refresh_seconds * 0.25
}

module "last_reading" {
  source = "./verdict"
  count  = local.waits ? 1 : 0

  object     = google_storage_bucket_object.verdict[0]
  generation = google_storage_bucket_object.deployed.generation
  seconds    = module.third_reading[0].is_final ? 0 : var.first_refresh_seconds * 0.5 + 90
}

# A provisioner fails only the apply that runs it, where a condition would fail every later plan too.
resource "terraform_data" "first_refresh" {
  count = local.waits ? 1 : 0

  triggers_replace = google_storage_bucket_object.deployed.generation

  provisioner "local-exec" {
    command     = module.last_reading[0].problems == "" ? "exit 0" : "printf '%s\\n' \"$PROBLEMS\"; exit 1"
    environment = { PROBLEMS = module.last_reading[0].problems }
  }
}
