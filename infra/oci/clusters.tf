# OKE knows a function by its OCID.

locals {
  rbac = {
    for name, function in module.packaging.functions : name => {
      name     = "${var.name}-${name}"
      clusters = function.needs.clusters
      rules    = function.needs.rbac
      subjects = [{ kind = "User", name = oci_functions_function.this[name].id }]
    } if length(function.needs.rbac) > 0
  }
}

module "rbac" {
  source   = "../modules/rbac"
  for_each = { for name, grant in local.rbac : name => grant if var.manage_rbac }

  name     = each.value.name
  rules    = each.value.rules
  subjects = each.value.subjects
}
