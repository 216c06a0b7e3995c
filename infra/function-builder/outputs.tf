output "functions" {
  description = <<-END
    Name (api, trigger, discover-PROVIDER, publish-ENGINE) => step, kind, the params of its sources
    or targets as written, and needs: a sorted list for each of clusters, secrets, roles, rbac,
    aws, gcp and oci. Needs are unknown until the whole configuration is known;
    `namespaced`, for infra/modules/rbac, is always known.
  END
  value = {
    for name, function in local.functions :
    name => merge(function, {
      needs = local.described.functions[name].needs
      namespaced = length(var.plugins) > 0 || contains(["infiniband-k8s", "nfd", "slinky"], function.kind) || anytrue([
        for params in function.params : length(setintersection(keys(merge({}, params)), ["quarantine", "startupTaint", "statusConfigMap"])) > 0 && function.kind != "slurm"
      ])
    })
  }
}

output "packages" {
  description = "Function name => path and fingerprint. The path exists after an apply that changed the fingerprint."
  value = {
    for name, function in local.functions : name => contains(keys(var.packages), name) ? {
      path        = var.packages[name]
      fingerprint = substr(filesha256(var.packages[name]), 0, 32)
      } : {
      path        = "${local.folder}/${local.described.functions[name].recipe.file}"
      fingerprint = local.described.functions[name].recipe.fingerprint
    }
  }
  depends_on = [terraform_data.build]

  precondition {
    condition     = alltrue([for built_for in values(local.built_for) : built_for == local.needed])
    error_message = "packages: the functions need packages for ${local.needed}, and these are for ${join(" and ", setsubtract(values(local.built_for), [local.needed]))}. Set `architecture`, or build others with `make dist`."
  }
}

output "sources" {
  description = "Name => kind (the provider), run_on, params as written, and needs."
  value = {
    for name, source in local.sources : name => {
      kind   = source.provider
      run_on = source.runOn
      params = source.params
      needs  = local.described.sources[name]
    }
  }
}

output "targets" {
  description = "Name => kind (the engine), source, run_on, params as written, and needs."
  value = {
    for name, target in local.targets : name => {
      kind   = target.engine
      source = target.source
      run_on = target.runOn
      params = target.params
      needs  = local.described.targets[name]
    }
  }
}

output "sites" {
  description = "Each `runOn` name => the sources and targets that it runs."
  value       = local.sites
}

output "store_access" {
  description = "For `functions` and for `sites`: name => the patterns of keys to read, own, write and delete. `reader` writes nothing. See store.tf."
  value = {
    reader    = local.function_access
    functions = { for name, function in local.functions : name => merge(local.function_access, local.step_access[function.kind == "notify" ? "notify" : function.step]) }
    sites     = local.site_access
  }
}

output "ssm_controllers" {
  description = "The Slurm controllers that functions reach by SSM: instance or tags, and path."
  value       = local.ssm_controllers
}

output "seconds" {
  description = "The configuration's schedule, max_age, request_aggregation_delay, deadline and lease."
  value = {
    schedule                  = local.seconds.schedule
    max_age                   = local.seconds.maxAge > 0 ? local.seconds.maxAge : 3 * local.seconds.schedule
    request_aggregation_delay = local.seconds.requestAggregationDelay
    deadline                  = local.seconds.deadline
    lease                     = local.seconds.deadline + 60
  }
}

output "document" {
  description = "The configuration with its store, to upload: key and content."
  value       = { key = "config/${sha256(local.document)}.json", content = local.document }
  depends_on  = [data.external.describe, module.prebuilt]

  precondition {
    condition     = local.config.store == null
    error_message = "config: leave out `store`. The module makes a bucket, or uses existing_bucket."
  }
}

output "sends_to" {
  description = "Function name => the functions whose queues it sends to."
  value = {
    for name, function in local.functions : name => [
      for other, its in local.functions : other if its.kind != "" && (
        function.kind == "" ? true :
        function.step == "discover" ? its.step == "publish" || its.kind == "merge" :
        # A publisher goes on where its time ran out, and asks again while a node is awaited.
        function.kind != "notify" && (other == name || its.kind == "notify" || its.step == "discover")
      )
    ]
  }
}

output "is_prebuilt" {
  description = "Whether no program runs. The plan then checks only the configuration's keys, and the first refresh the rest."
  value       = local.is_prebuilt
}
