# A Cloud Tasks queue for each discover and publish function.

locals {
  queue_region  = coalesce(var.queue_region, var.region)
  tasks_at_once = 4
  sends_to      = merge(module.packaging.sends_to, { reader = [] })
  queue_names = {
    for name, queue in google_cloud_tasks_queue.this :
    name => "projects/${queue.project}/locations/${queue.location}/queues/${queue.name}"
  }
}

resource "google_cloud_tasks_queue" "this" {
  for_each = local.workers

  project  = local.project
  location = local.queue_region
  name     = "${local.unique_name}-${each.key}"

  rate_limits {
    max_concurrent_dispatches = local.tasks_at_once
    max_dispatches_per_second = 10
  }

  # The function gives up first, and logs a dead letter: by then two leases have long run out.
  retry_config {
    max_attempts  = 40
    min_backoff   = "15s"
    max_backoff   = "60s"
    max_doublings = 2
  }
}

resource "google_cloud_tasks_queue_iam_member" "sender" {
  for_each = merge([
    for sender, workers in local.sends_to :
    { for worker in workers : "${sender}/${worker}" => { sender = sender, worker = worker } }
  ]...)

  project  = local.project
  location = local.queue_region
  name     = google_cloud_tasks_queue.this[each.value.worker].name
  role     = google_project_iam_custom_role.tasks["send"].name
  member   = local.members[each.value.sender]

  depends_on = [module.new_identities]
}

resource "google_service_account_iam_member" "sender" {
  for_each = { for sender, workers in local.sends_to : sender => workers if length(workers) > 0 }

  service_account_id = google_service_account.invoker.name
  role               = google_project_iam_custom_role.tasks["sign"].name
  member             = local.members[each.key]

  depends_on = [module.new_identities]
}

resource "google_project_iam_custom_role" "tasks" {
  for_each = { send = "cloudtasks.tasks.create", sign = "iam.serviceAccounts.actAs" }

  project     = local.project
  role_id     = "${local.role_prefix}_${each.key}"
  title       = "${var.name}: ${each.key} tasks"
  permissions = [each.value]
}
