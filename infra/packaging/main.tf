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
  config = merge({ sources = null, targets = null, provider = null, engine = null }, var.config)
  sources = {
    for name, source in merge({}, local.config.sources) :
    name => merge({ provider = null, runOn = null, params = null }, source)
  }
  targets = {
    for name, target in merge({}, local.config.targets) :
    name => merge({ engine = null, runOn = null, params = null }, target)
  }
  kinds = {
    discover = concat([local.config.provider], [for s in local.sources : s.provider if s.runOn == null])
    publish  = concat([local.config.engine], [for t in local.targets : t.engine if t.runOn == null])
  }
  functions = merge(
    { for step in ["api", "trigger"] : step => { step = step, kind = "" } },
    [
      for step, kinds in local.kinds :
      { for kind in toset(compact(kinds)) : "${step}-${kind}" => { step = step, kind = kind } }
    ]...
  )
  sites = toset(compact([for each in concat(values(local.sources), values(local.targets)) : each.runOn]))

  described = jsondecode(data.external.describe.result.json)
  document  = jsonencode(merge(var.config, { store = var.store }))
  recipes = {
    for name, function in local.functions : name => local.described.functions[name].recipe
    if !contains(keys(var.packages), name)
  }
}

data "external" "describe" {
  program = concat(
    ["uv", "tool", "run", "--quiet", "--isolated", "--python", var.runtime.python],
    ["--constraints", "${local.repository}/requirements/all.txt"],
    ["--with-editable", local.repository],
    [for plugin in var.plugins : "--with=${plugin}"],
    ["python", "-B", "${path.module}/describe.py"],
  )
  query = {
    config  = jsonencode(var.config)
    runtime = jsonencode(merge(var.runtime, { plugins = var.plugins }))
  }

  lifecycle {
    precondition {
      condition     = length(setsubtract(keys(var.packages), keys(local.functions))) == 0
      error_message = "The keys of packages must be among: ${join(", ", keys(local.functions))}."
    }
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
