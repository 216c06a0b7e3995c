locals {
  # From the parameters as written: these key resources, so they must be known during plan.
  named_clusters = {
    for name, function in local.workers : name => flatten([
      for params in function.params : [
        for cluster in [try(params.cluster, {}), try(params.accelerator.cluster, {})] :
        { eks = cluster.eks, assumed = contains(keys(cluster), "roleArn") } if contains(try(keys(cluster), []), "eks")
      ]
    ])
  }
  # A cluster that is reached through another role knows that role, and not the function's own.
  clusters_of = {
    for name, clusters in local.named_clusters : name => distinct([for each in clusters : each.eks if !each.assumed])
  }
  cluster_arns = {
    for cluster in distinct(flatten(values(local.clusters_of))) :
    cluster => startswith(cluster, "arn:") ? cluster : "arn:${local.partition}:eks:${local.here}:cluster/${cluster}"
  }
  access_entries = merge([
    for name, clusters in local.clusters_of : {
      for cluster in clusters : "${name}/${cluster}" => { function = name, cluster = cluster }
    }
  ]...)
  rbac = {
    for name, clusters in local.clusters_of : name => {
      name       = "${var.name}-${name}"
      rules      = local.functions[name].needs.rbac
      subjects   = [{ kind = "Group", name = "${var.name}-${name}" }]
      namespaced = local.functions[name].namespaced
      clusters   = distinct(local.named_clusters[name][*].eks)
      role_arn   = aws_iam_role.this[name].arn
    } if length(local.named_clusters[name]) > 0
  }
}

resource "aws_eks_access_entry" "this" {
  for_each = { for key, entry in local.access_entries : key => entry if var.manage_access_entries }

  region            = startswith(each.value.cluster, "arn:") ? split(":", each.value.cluster)[3] : null
  cluster_name      = regex("[^/]+$", each.value.cluster)
  principal_arn     = aws_iam_role.this[each.value.function].arn
  kubernetes_groups = local.rbac[each.value.function].subjects[*].name
  tags              = var.tags
}

module "rbac" {
  source   = "../modules/rbac"
  for_each = { for name, grant in local.rbac : name => grant if var.manage_rbac && length(local.clusters_of[name]) > 0 }

  name       = each.value.name
  rules      = each.value.rules
  subjects   = each.value.subjects
  namespaced = each.value.namespaced
}
