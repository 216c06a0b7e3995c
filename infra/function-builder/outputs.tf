output "functions" {
  description = <<-END
    Name (api, trigger, discover-PROVIDER, publish-ENGINE) => step, kind, the params of its sources
    or targets as written, and needs: a sorted list for each of read, write, hosts, clusters,
    secrets, roles, extras, rbac, aws, gcp and oci. Needs are unknown until the whole configuration is known;
    `namespaced`, for infra/modules/rbac, is always known.
  END
  value = {
    for name, function in local.functions :
    name => merge(function, {
      needs = local.described.functions[name].needs
      namespaced = length(var.plugins) > 0 || contains(["infiniband-k8s", "nfd", "slinky"], function.kind) || anytrue([
        for params in function.params : length(setintersection(keys(merge({}, params)), ["startupTaint", "statusConfigMap"])) > 0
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
}

output "sources" {
  description = "Name => kind (the provider), run_on, params as written, and needs."
  value = {
    for name, source in local.sources : name => {
      kind   = source.provider
      run_on = source.runOn
      params = source.params
      needs  = local.described.sources[name].needs
    }
  }
}

output "targets" {
  description = "Name => kind (the engine), source, run_on, params as written, and needs."
  value = {
    for name, target in local.targets : name => {
      kind   = target.engine
      source = local.described.targets[name].source
      run_on = target.runOn
      params = target.params
      needs  = local.described.targets[name].needs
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
  value       = local.described.ssm_controllers
}

output "seconds" {
  description = "The configuration's schedule, max_age, request_aggregation_delay, deadline and lease."
  value       = local.described.seconds
}

output "document" {
  description = "The configuration with its store, to upload: key and content."
  value       = { key = "config/${sha256(local.document)}.json", content = local.document }
  depends_on  = [data.external.describe]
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

output "python" {
  description = "The command line of a Python that has fabricmap and the plugins."
  value       = local.python
}
