# Checks the configuration, stages a folder for each function, and makes an image of it.

locals {
  architecture = {
    x86_64 = { wheels = "x86_64", image = "linux/amd64", shape = "GENERIC_X86" }
    arm64  = { wheels = "aarch64", image = "linux/arm64", shape = "GENERIC_ARM" }
  }[var.architecture]

  # It keeps those of the SDK's 180 or so services that we call, and dns and work_requests, which the
  # SDK imports itself. It prunes what fdk requires only to be built and tested.
  runtime = jsondecode(file("${path.module}/runtime.json"))

  repository = "${coalesce(var.registry, "${var.region}.ocir.io")}/${local.namespace}/${oci_artifacts_container_repository.this.display_name}"
  images = {
    for name, package in module.packaging.packages :
    name => contains(keys(var.packages), name) ? var.packages[name] : "${local.repository}:${name}-${package.fingerprint}"
  }
}

module "packaging" {
  source = "../function-builder"

  on_demand = var.on_demand
  config    = merge({ schedule = "1h" }, var.config)
  store     = local.store
  plugins   = var.plugins
  platform  = { cloud = "oci", manage_rbac = var.manage_rbac }
  # Any file will do: it only says that this function needs no build.
  packages = { for name in keys(var.packages) : name => "${path.module}/versions.tf" }
  runtime  = merge(local.runtime, { platform = "${local.architecture.wheels}-manylinux_2_28" })
}

resource "oci_artifacts_container_repository" "this" {
  compartment_id = var.compartment_id
  display_name   = var.name
  is_public      = false
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

resource "terraform_data" "image" {
  for_each = { for name, function in module.packaging.functions : name => function.step if !contains(keys(var.packages), name) }

  triggers_replace = local.images[each.key]

  provisioner "local-exec" {
    interpreter = [
      var.container_tool, "build", "--platform", local.architecture.image, "--tag", local.images[each.key],
      "--file", "${module.packaging.packages[each.key].path}/functions/oci/Dockerfile",
    ]
    command = module.packaging.packages[each.key].path
    # Attestations would make it an image index, with an entry that is not an image.
    environment = { BUILDX_NO_DEFAULT_ATTESTATIONS = "1" }
  }

  provisioner "local-exec" {
    interpreter = [var.container_tool, "push"]
    command     = local.images[each.key]
  }
}
