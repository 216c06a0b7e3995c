# OKE knows a function by its OCID.

locals {
  # From the parameters as written, which are known during plan even if a cluster's OCID is not.
  with_a_cluster = [
    for name, function in module.packaging.functions : name
    if anytrue([for params in function.params : contains(keys(merge({}, params)), "cluster") || contains(keys(merge({}, merge({ accelerator = null }, params).accelerator)), "cluster")])
  ]
  rbac = {
    for name, function in module.packaging.functions : name => {
      name       = "${var.name}-${name}"
      clusters   = function.needs.clusters
      rules      = function.needs.rbac
      namespaced = function.namespaced
      subjects   = [{ kind = "User", name = oci_functions_function.this[name].id }]
    } if contains(local.with_a_cluster, name)
  }
}

module "rbac" {
  source   = "../modules/rbac"
  for_each = { for name, grant in local.rbac : name => grant if var.manage_rbac }

  name       = each.value.name
  rules      = each.value.rules
  subjects   = each.value.subjects
  namespaced = each.value.namespaced
}
