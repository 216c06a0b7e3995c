locals {
  handlers     = { api = "api", trigger = "trigger", discover = "worker", publish = "worker" }
  delivered_to = [for name in keys(module.packaging.functions) : name if name != "api"]

  deployed = merge(oci_functions_function.this, { reader = oci_functions_function.reader, wait = oci_functions_function.wait })
  urls     = { for name, function in oci_functions_function.this : name => format(local.url, function.invoke_endpoint, function.id) }
  url      = "%s/20181201/functions/%s/actions/invoke"
}

resource "oci_functions_application" "this" {
  compartment_id             = var.compartment_id
  display_name               = var.name
  subnet_ids                 = var.vcn.subnet_ids
  network_security_group_ids = var.vcn.network_security_group_ids
  shape                      = local.architecture.shape
  freeform_tags              = var.tags
  defined_tags               = var.defined_tags
}

resource "oci_functions_function" "this" {
  for_each = module.packaging.functions

  application_id     = oci_functions_application.this.id
  display_name       = each.key
  image              = local.images[each.key]
  memory_in_mbs      = each.key == "trigger" ? 256 : var.memory_mb
  timeout_in_seconds = 300
  freeform_tags      = var.tags
  defined_tags       = var.defined_tags

  config = merge(
    {
      FABRICMAP_HANDLER = local.handlers[each.value.step]
      FABRICMAP_CONFIG  = "${local.store}/${oci_objectstorage_object.config.object}"
      FABRICMAP_WAITER  = format(local.url, oci_functions_function.wait.invoke_endpoint, oci_functions_function.wait.id)
    },
    length(each.value.needs.clusters) > 0 ? { FABRICMAP_OKE_ENDPOINT = var.oke_endpoint } : {},
  )

  depends_on = [terraform_data.image]
}

# The API for readers. A policy cannot tell one invocation from another, so they get a function of
# their own, which may write nothing.
resource "oci_functions_function" "reader" {
  application_id     = oci_functions_application.this.id
  display_name       = "reader"
  image              = local.images.api
  memory_in_mbs      = var.memory_mb
  timeout_in_seconds = 300
  freeform_tags      = var.tags
  defined_tags       = var.defined_tags
  config             = merge(oci_functions_function.this["api"].config, { FABRICMAP_READ_ONLY = "1" })
}

# The queue: each detached run sleeps until one message is due, and sees it through its worker.
resource "oci_functions_function" "wait" {
  application_id                   = oci_functions_application.this.id
  display_name                     = "wait"
  image                            = local.images.trigger
  memory_in_mbs                    = 128
  timeout_in_seconds               = 300
  detached_mode_timeout_in_seconds = 2400
  freeform_tags                    = var.tags
  defined_tags                     = var.defined_tags

  config = {
    FABRICMAP_HANDLER = "wait"
    FABRICMAP_STORE   = local.store
  }

  depends_on = [terraform_data.image]
}

resource "oci_logging_log_group" "this" {
  compartment_id = var.compartment_id
  display_name   = var.name
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags
}

resource "oci_logging_log" "functions" {
  log_group_id       = oci_logging_log_group.this.id
  display_name       = "functions"
  log_type           = "SERVICE"
  is_enabled         = true
  retention_duration = var.log_retention_days
  freeform_tags      = var.tags
  defined_tags       = var.defined_tags

  configuration {
    compartment_id = var.compartment_id

    source {
      source_type = "OCISERVICE"
      service     = "functions"
      category    = "invoke"
      resource    = oci_functions_application.this.id
    }
  }
}
