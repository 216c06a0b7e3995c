terraform {
  required_version = ">= 1.9"

  required_providers {
    helm = {
      source  = "hashicorp/helm"
      version = ">= 3.0"
    }
  }
}

locals {
  chart = "${path.module}/../chart"
  # The provider notices a local chart's change only by its version, so this makes it upgrade.
  chart_digest = sha256(join("", [for file in fileset(local.chart, "**") : filesha256("${local.chart}/${file}")]))

  site = var.site == null ? {} : { site = var.site.name, configUrl = var.site.config_url }
}

resource "helm_release" "this" {
  name             = var.name
  namespace        = var.namespace
  create_namespace = var.create_namespace
  chart            = local.chart
  description      = "chart ${substr(local.chart_digest, 0, 12)}"
  wait             = var.wait

  values = [
    yamlencode(var.values),
    yamlencode(merge(local.site, { image = var.image, fullnameOverride = var.name })),
  ]
}
