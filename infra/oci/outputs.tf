locals {
  caller_policies = {
    for name in ["api", "reader"] :
    name => "to ${local.invoking[name].to} in ${local.invoking[name].in} where ${one(local.invoking[name].where)}"
  }
}

output "url" {
  description = "For `fabricmap apply --remote`. A caller needs `operator_policy`."
  value       = local.urls.api
}

output "operator_policy" {
  description = "What a caller of `url` needs, to put after `Allow group NAME`."
  value       = local.caller_policies.api
}

output "caller_policy" {
  description = "Another name for `operator_policy`."
  value       = local.caller_policies.api
}

output "reader_url" {
  description = "The routes of the API that change nothing, for `fabricmap status --remote`. A caller needs `reader_policy`."
  value       = format(local.url, oci_functions_function.reader.invoke_endpoint, oci_functions_function.reader.id)
}

output "reader_policy" {
  description = "What a caller of `reader_url` needs, to put after `Allow group NAME`."
  value       = local.caller_policies.reader
}

output "store" {
  description = "URL of the store, for `--store`."
  value       = local.store
}

output "config_url" {
  description = "URL of the uploaded configuration, for `-c`."
  value       = "${local.store}/${oci_objectstorage_object.config.object}"
}

output "functions" {
  description = "Function name => its OCID and image."
  value       = { for name, function in local.deployed : name => { id = function.id, image = function.image } }
}

output "policies" {
  description = "Name => statements, for the tenancy's root. The module makes them unless `manage_policies` is false."
  value       = merge(local.policies, { services = concat(local.policies.services, local.connector_policy, local.key_policy) })
}

output "site_policies" {
  description = "Each `runOn` name => what it needs, each to put after `Allow dynamic-group NAME`."
  value       = local.site_policies
}

output "rbac" {
  description = "Function name => its clusters, and the name, rules, subjects and namespaced that infra/modules/rbac takes."
  value       = local.rbac

  precondition {
    condition     = !var.manage_rbac || length(distinct(flatten([for grant in local.rbac : grant.clusters]))) <= 1
    error_message = "One kubernetes provider reaches one cluster. For several, set manage_rbac = false and pass the rbac output to infra/modules/rbac for each."
  }
}

output "alarm_topics" {
  description = "OCIDs of the topics that alarms go to. Subscribe to them."
  value       = local.topics
}
