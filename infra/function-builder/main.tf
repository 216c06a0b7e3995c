# Checks a configuration during plan, and builds its functions' packages during apply.
# If every function has a prebuilt package, it runs no program: ./prebuilt works out the needs.

terraform {
  required_version = ">= 1.9"

  required_providers {
    external = {
      source  = "hashicorp/external"
      version = ">= 2.3"
    }
  }
}

locals {
  # Every path stays relative, so that a saved plan can be applied in another folder.
  repository = "${path.module}/../.."
  folder     = "${path.root}/.terraform/fabricmap"

  # Names key resources, so they are taken from the configuration here: they are then known during
  # plan even if a parameter, such as a new instance's id, is not. `try` and `lookup` would hide them.
  config = merge(
    { for key in ["sources", "targets", "provider", "providerParams", "engine", "engineParams", "credentialsPath", "notify", "store"] : key => null },
    { onDemand = [] },
    local.given,
  )
  given = merge(var.config, { for key in ["onDemand"] : key => var.on_demand if length(var.on_demand) > 0 })
  sources = {
    for name, source in merge({}, local.config.sources) :
    name => merge({ provider = null, runOn = null, params = null }, source)
  }
  targets = {
    for name, target in merge({}, local.config.targets) :
    name => merge({ engine = null, source = null, runOn = null, params = null }, target)
  }
  # `spec` is the source or target as written.
  work = concat(
    [{ step = "discover", kind = local.config.provider, spec = { params = local.config.providerParams, credentials = local.config.credentialsPath } }],
    [{ step = "publish", kind = local.config.engine, spec = { params = local.config.engineParams } }],
    [for s in local.sources : { step = "discover", kind = s.provider, spec = s } if s.runOn == null],
    [for t in local.targets : { step = "publish", kind = t.engine, spec = t } if t.runOn == null],
    [for engine in local.config.onDemand : { step = "publish", kind = engine, spec = { params = null, onDemand = true } }],
    [for key in keys(var.config) : { step = "publish", kind = "notify", spec = { params = null } } if key == "notify"],
  )
  work_of = { for each in local.work : "${each.step}-${each.kind}" => each... if each.kind != null }
  functions = merge(
    { for step in ["api", "trigger"] : step => { step = step, kind = "", params = [] } },
    {
      for name, work in local.work_of :
      name => { step = work[0].step, kind = work[0].kind, params = [for each in work : each.spec.params] }
    },
  )
  sites = {
    for site in toset(compact([for each in concat(values(local.sources), values(local.targets)) : each.runOn])) : site => {
      sources = [for name, source in local.sources : name if source.runOn == site]
      targets = [for name, target in local.targets : name if target.runOn == site]
    }
  }

  # A plugin's needs are known only to its code.
  is_prebuilt = length(var.plugins) == 0 && length(setsubtract(keys(local.functions), keys(var.packages))) == 0
  described   = jsondecode(one(concat(data.external.describe[*].result.json, module.prebuilt[*].json)))
  document    = jsonencode(merge(local.given, { store = var.store }))
  recipes = {
    for name, function in local.functions : name => local.described.functions[name].recipe
    if !contains(keys(var.packages), name)
  }

  # `make dist` names a package for its cloud and its processor.
  built_for = { for name in keys(local.functions) : name => try(regex("^fabricmap-[^-]+-((?:aws|gcp|oci)-[^-]+)-", basename(var.packages[name]))[0], local.needed) }
  needed    = "${var.platform.cloud}-${split("-", var.runtime.platform)[0]}"

  slurm_params = [for work in local.work : work.spec.params if work.kind == "slurm"]
  ssm_controllers = [
    for params in local.slurm_params : {
      instance = try(tostring(params.controller.ssm), params.controller.ssm.instance, null)
      tags     = try(merge({}, params.controller.ssm.tags), {})
      path     = try(params.topologyConfigPath, null)
    } if try(params.controller.ssm, null) != null
  ]

  units    = { ns = 0.000000001, us = 0.000001, "µs" = 0.000001, ms = 0.001, s = 1, m = 60, h = 3600, d = 86400 }
  defaults = { schedule = "5m", deadline = "4m", requestAggregationDelay = "15s", maxAge = "0" }
  seconds = {
    for key, default in local.defaults : key => sum(concat([0], [
      for part in regexall("([0-9.]+)(ns|us|µs|ms|s|m|h|d)", lower(replace(coalesce(merge(local.defaults, var.config)[key], default), " ", ""))) :
      part[0] * local.units[part[1]]
    ]))
  }
}

module "prebuilt" {
  source = "./prebuilt"
  count  = local.is_prebuilt ? 1 : 0

  config = local.given
  functions = merge(
    { for name in ["api", "trigger"] : name => [] },
    { for name, work in local.work_of : name => [for each in work : each.spec if !contains(keys(each.spec), "onDemand")] },
    { for key, notify in var.config : "publish-notify" => [{ params = notify }] if key == "notify" },
  )
  sources = local.sources
  targets = local.targets
}

locals {
  python = concat(
    ["uv", "tool", "run", "--quiet", "--isolated", "--python", var.runtime.python],
    formatlist("--%s=${local.repository}/requirements/hashes.txt", ["constraints", "build-constraints"]),
    ["--with-editable", local.repository],
    [for plugin in var.plugins : "--with=${plugin}"],
    ["python", "-B"],
  )
}

data "external" "describe" {
  count = local.is_prebuilt ? 0 : 1

  program = concat(local.python, ["${path.module}/describe.py"])
  query = {
    config   = jsonencode(local.given)
    platform = jsonencode(var.platform)
    runtime  = jsonencode(merge(var.runtime, { plugins = var.plugins }))
    packages = jsonencode(var.packages)
  }
}

moved {
  from = terraform_data.build
  to   = terraform_data.build[0]
}

resource "terraform_data" "build" {
  count = local.is_prebuilt ? 0 : 1

  # A new store needs the packages again, and this folder may never have held them.
  triggers_replace = [var.store, { for name, recipe in local.recipes : name => recipe.fingerprint }]

  provisioner "local-exec" {
    interpreter = ["uv", "run", "--quiet", "--isolated", "--no-project", "--python", var.runtime.python, "python"]
    command     = "${path.module}/build.py"
    environment = {
      FABRICMAP_RECIPES  = jsonencode(values(local.recipes))
      FABRICMAP_PACKAGES = local.folder
    }
  }
}
