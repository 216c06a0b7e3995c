# What the configuration lets each function reach: instances, GKE clusters and secrets.

locals {
  # Google Cloud grants on the resource, so each cluster and secret is a Terraform resource of its
  # own. They are keyed by their place in the configuration, which is known during plan even when
  # their names are not. HCL has no recursion, hence one line for each depth of mappings and lists.
  defaults            = merge({ provider = null, providerParams = null, engine = null, engineParams = null }, var.config)
  default_credentials = { for key, value in var.config : "credentials" => value if key == "credentialsPath" }
  depth0 = merge(
    { for name, source in module.packaging.sources : "sources.${name}" => { function = "discover-${source.kind}", value = var.config.sources[name] } if source.run_on == null },
    { for name, target in module.packaging.targets : "targets.${name}" => { function = "publish-${target.kind}", value = var.config.targets[name] } if target.run_on == null },
    { for kind in compact([local.defaults.provider]) : "provider" => { function = "discover-${kind}", value = merge({ params = local.defaults.providerParams }, local.default_credentials) } },
    { for kind in compact([local.defaults.engine]) : "engine" => { function = "publish-${kind}", value = { params = local.defaults.engineParams } } },
    { for key, value in var.config : key => { function = "publish-notify", value = value } if key == "notify" },
  )
  depth1 = merge([for at, it in local.depth0 : { for key in try(keys(it.value), [for index, _ in it.value : index], []) : "${at}.${key}" => { function = it.function, value = it.value[key] } }]...)
  depth2 = merge([for at, it in local.depth1 : { for key in try(keys(it.value), [for index, _ in it.value : index], []) : "${at}.${key}" => { function = it.function, value = it.value[key] } }]...)
  depth3 = merge([for at, it in local.depth2 : { for key in try(keys(it.value), [for index, _ in it.value : index], []) : "${at}.${key}" => { function = it.function, value = it.value[key] } }]...)
  depth4 = merge([for at, it in local.depth3 : { for key in try(keys(it.value), [for index, _ in it.value : index], []) : "${at}.${key}" => { function = it.function, value = it.value[key] } }]...)
  places = merge(local.depth1, local.depth2, local.depth3, local.depth4)

  clusters = { for at, it in local.places : at => it if endswith(at, ".cluster.gke") }
  secrets = {
    for at, it in local.places : at => it
    if can(regex("[.]ssh([.][0-9]+)?[.]keySecret$", at)) || at == "notify.urlSecret" || (endswith(at, ".credentials") && contains(keys(local.depth1), at))
  }
  instance_projects = distinct([
    for at, it in local.depth0 : try(coalesce(it.value.params.project_id), var.project_id) if it.function == "discover-gcp"
  ])

  reaches = merge(
    { for project in local.instance_projects : project => { function = "discover-gcp", project = project, service = "compute" } },
    { for at, it in local.clusters : at => { function = it.function, project = split("/", it.value)[1], service = "container" } },
  )

  # GKE knows a service account by its address, or by its number if a token lacks the email scope.
  rbac = {
    for name in distinct([for it in local.clusters : it.function]) : name => {
      name       = "${var.name}-${name}"
      rules      = local.functions[name].needs.rbac
      namespaced = local.functions[name].namespaced
      subjects = [
        for field in ["email", "unique_id"] : { kind = "User", name = google_service_account.function[name][field] }
      ]
    }
  }
}

resource "google_project_iam_custom_role" "reach" {
  for_each = local.reaches

  project     = each.value.project
  role_id     = "${local.role_prefix}_${each.value.service}_${substr(sha256(each.key), 0, 8)}"
  title       = "${var.name}: ${each.value.function}"
  description = "For ${each.key}"
  permissions = [for it in local.functions[each.value.function].needs.gcp : it if startswith(it, "${each.value.service}.")]

  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "reach" {
  for_each = local.reaches

  project = each.value.project
  role    = google_project_iam_custom_role.reach[each.key].name
  member  = local.members[each.value.function]

  depends_on = [module.new_identities]
}

resource "google_secret_manager_secret_iam_member" "reader" {
  for_each = local.secrets

  secret_id = regex("^(.*?)(?:/versions/[^/]+)?$", each.value.value)[0]
  role      = "roles/secretmanager.secretAccessor"
  member    = local.members[each.value.function]

  # It excludes nothing. It keeps two uses of a secret apart, so that removing one leaves the other.
  condition {
    title      = each.key
    expression = "resource.name.startsWith('projects/')"
  }

  depends_on = [module.new_identities]
}

module "rbac" {
  source   = "../modules/rbac"
  for_each = { for name, grant in local.rbac : name => grant if var.manage_rbac }

  name       = each.value.name
  rules      = each.value.rules
  namespaced = each.value.namespaced
  subjects   = each.value.subjects
}
