# Checks a configuration during plan, and builds its functions' packages during apply.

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
    { for key in ["sources", "targets", "provider", "providerParams", "engine", "engineParams", "notify"] : key => null },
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
    name => merge({ engine = null, runOn = null, params = null }, target)
  }
  work = concat(
    [{ step = "discover", kind = local.config.provider, params = local.config.providerParams }],
    [{ step = "publish", kind = local.config.engine, params = local.config.engineParams }],
    [for s in local.sources : { step = "discover", kind = s.provider, params = s.params } if s.runOn == null],
    [for t in local.targets : { step = "publish", kind = t.engine, params = t.params } if t.runOn == null],
    [for engine in local.config.onDemand : { step = "publish", kind = engine, params = null }],
    [for key in keys(var.config) : { step = "publish", kind = "notify", params = null } if key == "notify"],
  )
  work_of = { for each in local.work : "${each.step}-${each.kind}" => each... if each.kind != null }
  functions = merge(
    { for step in ["api", "trigger"] : step => { step = step, kind = "", params = [] } },
    {
      for name, work in local.work_of :
      name => { step = work[0].step, kind = work[0].kind, params = [for each in work : each.params] }
    },
  )
  sites = {
    for site in toset(compact([for each in concat(values(local.sources), values(local.targets)) : each.runOn])) : site => {
      sources = [for name, source in local.sources : name if source.runOn == site]
      targets = [for name, target in local.targets : name if target.runOn == site]
    }
  }

  described = jsondecode(data.external.describe.result.json)
  document  = jsonencode(merge(local.given, { store = var.store }))
  recipes = {
    for name, function in local.functions : name => local.described.functions[name].recipe
    if !contains(keys(var.packages), name)
  }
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
  program = concat(local.python, ["${path.module}/describe.py"])
  query = {
    config   = jsonencode(local.given)
    platform = jsonencode(var.platform)
    runtime  = jsonencode(merge(var.runtime, { plugins = var.plugins }))
    packages = jsonencode(var.packages)
  }
}

resource "terraform_data" "build" {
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
