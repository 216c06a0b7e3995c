# Grants a function's `needs.rbac` in one Kubernetes cluster.

terraform {
  required_version = ">= 1.9"

  required_providers {
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 2.30"
    }
  }
}

variable "name" {
  description = "Name of the roles and their bindings."
  type        = string
}

variable "rules" {
  description = "Each as `[NAMESPACE:]GROUP/RESOURCE:VERB`, such as `/nodes:list`."
  type        = list(string)
}

variable "subjects" {
  description = "Who gets them: each a User or a Group."
  type        = list(object({ kind = string, name = string }))
}

variable "namespaced" {
  description = "False promises that no rule names a namespace. The rules may then be unknown until apply."
  type        = bool
  default     = true
}

locals {
  parsed = [
    for rule in var.rules :
    regex("^(?:(?P<namespace>[^:/]+):)?(?P<resource>[^:/]*/[^:]+):(?P<verb>[a-z]+)$", rule)
  ]
  by_scope = { for rule in local.parsed : coalesce(rule.namespace, "*") => rule... }

  # Namespace, or "*" for the cluster => GROUP/RESOURCE => verbs.
  verbs = {
    for scope, rules in local.by_scope : scope => { for rule in rules : rule.resource => rule.verb... }
  }
  scopes       = var.namespaced ? keys(local.verbs) : ["*"]
  cluster_wide = { for scope in local.scopes : scope => local.verbs[scope] if scope == "*" }
  namespaced   = { for scope in local.scopes : scope => local.verbs[scope] if scope != "*" }
}

resource "kubernetes_cluster_role_v1" "this" {
  for_each = local.cluster_wide

  metadata {
    name = var.name
  }

  dynamic "rule" {
    for_each = each.value
    content {
      api_groups = [split("/", rule.key)[0]]
      resources  = [regex("/(.+)", rule.key)[0]]
      verbs      = rule.value
    }
  }

  lifecycle {
    precondition {
      condition     = var.namespaced || length(local.verbs) == 1
      error_message = "A rule names a namespace, so namespaced must be true."
    }
  }
}

resource "kubernetes_cluster_role_binding_v1" "this" {
  for_each = local.cluster_wide

  metadata {
    name = var.name
  }

  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "ClusterRole"
    name      = kubernetes_cluster_role_v1.this[each.key].metadata[0].name
  }

  dynamic "subject" {
    for_each = var.subjects
    content {
      api_group = "rbac.authorization.k8s.io"
      kind      = subject.value.kind
      name      = subject.value.name
    }
  }
}

resource "kubernetes_role_v1" "this" {
  for_each = local.namespaced

  metadata {
    name      = var.name
    namespace = each.key
  }

  dynamic "rule" {
    for_each = each.value
    content {
      api_groups = [split("/", rule.key)[0]]
      resources  = [regex("/(.+)", rule.key)[0]]
      verbs      = rule.value
    }
  }
}

resource "kubernetes_role_binding_v1" "this" {
  for_each = local.namespaced

  metadata {
    name      = var.name
    namespace = each.key
  }

  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "Role"
    name      = kubernetes_role_v1.this[each.key].metadata[0].name
  }

  dynamic "subject" {
    for_each = var.subjects
    content {
      api_group = "rbac.authorization.k8s.io"
      kind      = subject.value.kind
      name      = subject.value.name
    }
  }
}

output "roles" {
  description = "Namespace, or `*` for the cluster => GROUP/RESOURCE => the verbs granted."
  value = {
    for scope, role in merge(kubernetes_cluster_role_v1.this, kubernetes_role_v1.this) :
    scope => { for rule in role.rule : "${one(rule.api_groups)}/${one(rule.resources)}" => [for verb in rule.verbs : verb] }
  }
}
