output "url" {
  description = "The HTTP API, for `fabricmap apply --remote URL`. Callers must be among `api_invokers`."
  value       = local.urls["api"]
  depends_on  = [google_cloudfunctions2_function.this]
}

output "operator_policy" {
  description = "The binding that lets a member call all of the API: project, location, service and role. `api_invokers` get it."
  value       = local.operator_policy
}

output "reader_url" {
  description = "The routes of the API that change nothing, for `fabricmap status --remote URL`. Callers must be among `api_readers`."
  value       = local.urls["reader"]
  depends_on  = [google_cloudfunctions2_function.this]
}

output "reader_policy" {
  description = "The binding that lets a member call `reader_url`. `api_readers` get it."
  value       = local.reader_policy
}

output "store" {
  description = "The store, for `--store`."
  value       = "gs://${local.bucket}"
}

output "config_url" {
  description = "The deployed configuration, for `-c`. It changes with the configuration."
  value       = "gs://${local.bucket}/${google_storage_bucket_object.config.name}"
}

output "service_accounts" {
  description = "Function name => its service account's address."
  value       = { for name, account in google_service_account.function : name => account.email }
}

output "rbac" {
  description = "Function name => the inputs of infra/modules/rbac, for each cluster that it uses."
  value       = local.rbac

  precondition {
    condition     = !var.manage_rbac || length(distinct([for it in local.clusters : it.value])) <= 1
    error_message = "One kubernetes provider reaches one cluster. Set manage_rbac = false, and call infra/modules/rbac for each cluster."
  }
}

output "site_policies" {
  description = <<-END
    `runOn` name => the `bindings` on the bucket that `site_members` grants, and the further
    `permissions` that the site's own sources and targets need, which are yours to grant.
  END
  value = {
    for name, site in module.packaging.sites : name => {
      bindings = [
        for binding in local.bucket_bindings["site-${name}"] : { role = binding.role, condition = one(binding.condition) }
      ]
      permissions = distinct(flatten([
        [for source in site.sources : module.packaging.sources[source].needs.gcp],
        [for target in site.targets : module.packaging.targets[target].needs.gcp],
      ]))
    }
  }
}
