locals {
  hours   = module.packaging.seconds.schedule / 3600
  trigger = oci_functions_function.this["trigger"].id

  # Where the sources' instances are; empty if one of them may be anywhere.
  named_compartments = [
    for source in module.packaging.sources : try(tolist(coalescelist(source.params.compartments)), [])
    if source.run_on == null
  ]
  compartments = contains([for each in local.named_compartments : length(each)], 0) ? [] : distinct(flatten(local.named_compartments))

  # A rule sees the events of its compartment and of those below it.
  rules = {
    instances = {
      compartment_id = length(local.compartments) == 1 ? local.compartments[0] : var.tenancy_id
      condition = jsonencode(merge(
        {
          eventType = [
            for change in ["launchinstance.end", "instanceaction.end", "terminateinstance.begin", "terminateinstance.end"] :
            "com.oraclecloud.computeapi.${change}"
          ]
        },
        length(local.compartments) > 0 ? { data = { compartmentId = local.compartments } } : {},
      ))
    }
    store = {
      compartment_id = local.bucket_compartment
      condition = jsonencode({
        eventType = [for write in ["createobject", "updateobject"] : "com.oraclecloud.objectstorage.${write}"]
        data = {
          additionalDetails = { bucketName = [local.bucket] }
          resourceName = concat(
            ["v1/targets/*/order.json"],
            [for name, source in module.packaging.sources : "v1/sources/${name}/head.json" if source.run_on != null],
          )
        }
      })
    }
  }
}

resource "oci_events_rule" "this" {
  for_each = local.rules

  compartment_id = each.value.compartment_id
  display_name   = "${var.name}-${each.key}"
  condition      = each.value.condition
  is_enabled     = true
  freeform_tags  = var.tags
  defined_tags   = var.defined_tags

  actions {
    actions {
      action_type = "FAAS"
      function_id = local.trigger
      is_enabled  = true
    }
  }
}

resource "oci_resource_scheduler_schedule" "this" {
  compartment_id     = var.compartment_id
  display_name       = var.name
  action             = "START_RESOURCE"
  recurrence_type    = "CRON"
  recurrence_details = "0 ${local.hours == 1 ? "*" : local.hours == 24 ? "0" : "*/${local.hours}"} * * *"
  freeform_tags      = var.tags
  defined_tags       = var.defined_tags

  resources {
    id = local.trigger
  }
}

# Through the waiter, which keeps trying while new policies take effect. A new body runs it again.
resource "oci_functions_invoke_function" "refresh" {
  function_id    = oci_functions_function.wait.id
  fn_invoke_type = "detached"
  invoke_function_body = jsonencode({
    function = "trigger"
    body = jsonencode({
      eventType = "fabricmap.deployed"
      config    = oci_functions_function.this["trigger"].config.FABRICMAP_CONFIG
    })
  })

  depends_on = [oci_identity_policy.this, oci_objectstorage_object.directory, oci_logging_log.functions, module.rbac]
}

resource "oci_functions_invoke_function" "first_refresh" {
  count = coalesce(var.wait_for_first_refresh, module.packaging.is_prebuilt) ? 1 : 0

  function_id    = local.trigger
  fn_invoke_type = "sync"
  invoke_function_body = jsonencode({
    eventType = "fabricmap.wait"
    seconds   = var.first_refresh_seconds
    config    = oci_functions_function.this["trigger"].config.FABRICMAP_CONFIG
    images    = values(local.images)
  })

  # A provisioner that fails taints the call, so the next apply makes it again.
  provisioner "local-exec" {
    command     = try(jsondecode(self.content).problems, null) == "" ? "exit 0" : "printf '%s\\n' \"$PROBLEMS\"; exit 1"
    environment = { PROBLEMS = try(jsondecode(self.content).problems, "fabricmap is deployed, but its trigger gave no verdict; see the functions' log") }
  }

  depends_on = [oci_functions_invoke_function.refresh]
}
