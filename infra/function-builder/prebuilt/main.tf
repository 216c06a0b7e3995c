# Does describe.py's work with no program, for functions whose packages are all prebuilt.

terraform {
  required_version = ">= 1.9"
}

variable "config" {
  description = "The fabricmap configuration."
  type        = any
}

variable "functions" {
  description = "Function name => the sources or targets that it runs, as written."
  type        = any
}

variable "sources" {
  description = "The configuration's sources, each with its `provider` and `params`."
  type        = any
}

variable "targets" {
  description = "The configuration's targets, each with its `engine` and `params`."
  type        = any
}

locals {
  rules = yamldecode(file("${path.module}/needs.yaml"))
  kinds = ["aws", "clusters", "gcp", "oci", "rbac", "roles", "secrets"]

  specs = {
    functions = { for name, specs in var.functions : name => [for spec in specs : { function = name, spec = spec }] }
    sources   = { for name, spec in var.sources : name => [{ function = "discover-${spec.provider}", spec = spec }] }
    targets   = { for name, spec in var.targets : name => [{ function = "publish-${spec.engine}", spec = spec }] }
  }
  # What the rules of needs.yaml are matched against.
  texts = {
    for group, holders in local.specs : group => {
      for name, specs in holders : name => [
        for it in specs : join("\n", concat(
          ["function=${it.function}"],
          [for key, value in it.spec : "credentials=${jsonencode(value)}" if key == "credentials"],
          [for key, value in merge({}, it.spec.params) : "${key}=${jsonencode(value)}"],
        ))
      ]
    }
  }
  matches = {
    for group, holders in local.texts : group => {
      for name, texts in holders : name => flatten([
        for text in texts : [
          for rule in local.rules : [
            for found in regexall("(?m)${rule.when[0]}", text) : { rule = rule, value = try(rule.value, found[0], "") }
          ] if alltrue([for pattern in rule.when : can(regex("(?m)${pattern}", text))]) && !can(regex("(?m)${rule.unless}", text))
        ]
      ])
    }
  }
  needs = {
    for group, holders in local.matches : group => {
      for name, matches in holders : name => {
        for kind in local.kinds : kind => sort(distinct(flatten([
          for match in matches : [
            for need in lookup(match.rule, kind, []) : replace(need, "$1", match.value)
          ]
        ])))
      }
    }
  }

  # A mistyped key is the commonest fault, and the one that Terraform can find by itself.
  schema = jsondecode(file("${path.module}/../../../docs/config.schema.json"))
  parts = {
    sources = { specs = var.sources, kind = "provider", schema = local.schema["$defs"].Source }
    targets = { specs = var.targets, kind = "engine", schema = local.schema["$defs"].Target }
  }
  params_keys = {
    for group, part in local.parts : group => merge([
      for case in part.schema.allOf :
      { for kind in case.if.properties[part.kind].enum : kind => keys(case.then.properties.params.properties) }
    ]...)
  }
  faults = flatten([
    [for key in setsubtract(keys(var.config), keys(local.schema.properties)) : "${key}: unknown key"],
    [
      for group, part in local.parts : [
        for name, spec in part.specs : [
          [for key in setsubtract(keys(spec), keys(part.schema.properties)) : "${group}.${name}.${key}: unknown key"],
          try(
            [for key in setsubtract(keys(merge({}, spec.params)), local.params_keys[group][spec[part.kind]]) : "${group}.${name}.params.${key}: unknown key"],
            ["${group}.${name}: unknown ${part.kind}, or its params are not a mapping"],
          ),
        ]
      ]
    ],
    [for name, target in var.targets : "targets.${name}.source: unknown source" if !contains(keys(var.sources), coalesce(target.source, " "))],
  ])
}

output "json" {
  description = "What describe.py would print, without the recipes."
  value = jsonencode({
    functions = { for name, needs in local.needs.functions : name => { needs = needs } }
    sources   = local.needs.sources
    targets   = local.needs.targets
  })

  precondition {
    condition     = length(local.faults) == 0
    error_message = join("\n", formatlist("config: %s", local.faults))
  }
}
