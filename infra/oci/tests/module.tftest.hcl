# Plans only: an apply would build images. tests/functions/oci applies the module and runs it.

mock_provider "oci" {
  mock_data "oci_objectstorage_namespace" {
    defaults = { namespace = "space" }
  }
}
mock_provider "kubernetes" {}

variables {
  tenancy_id     = "ocid1.tenancy.oc1..t"
  compartment_id = "ocid1.compartment.oc1..c"
  region         = "us-ashburn-1"
  vcn            = { subnet_ids = ["ocid1.subnet.oc1.iad.s"] }
  config = {
    sources = { gpu = { provider = "oci", params = { compartments = ["ocid1.compartment.oc1..g"] } } }
    targets = {
      labels = { source = "gpu", engine = "k8s", params = { cluster = { oke = "ocid1.cluster.oc1.iad.k" } } }
      slurm  = { source = "gpu", engine = "slurm", runOn = "controller" }
    }
  }
}

run "defaults" {
  command = plan

  assert {
    condition     = keys(local.deployed) == ["api", "discover-oci", "publish-k8s", "reader", "trigger", "wait"]
    error_message = "A target with runOn gets no function."
  }

  assert {
    condition     = jsondecode(oci_objectstorage_object.config.content).schedule == "1h" && oci_resource_scheduler_schedule.this.recurrence_details == "0 * * * *"
    error_message = "The schedule is hourly, and the configuration says so."
  }

  assert {
    condition     = jsondecode(oci_objectstorage_object.config.content).store == "oci://fabricmap@space"
    error_message = "The configuration names the bucket."
  }

  assert {
    condition     = oci_objectstorage_bucket.this[0].access_type == "NoPublicAccess" && oci_objectstorage_bucket.this[0].versioning == "Enabled" && oci_objectstorage_bucket.this[0].object_events_enabled
    error_message = "The bucket is private, versioned, and emits events."
  }

  assert {
    condition     = oci_events_rule.this["instances"].compartment_id == "ocid1.compartment.oc1..g"
    error_message = "The rule sits in the instances' compartment."
  }

  assert {
    condition = [for grant in local.needed_grants["discover-oci"] : "${grant.to} in ${grant.in}"] == [
      "inspect compute-bare-metal-hosts in tenancy",
      "inspect private-ips in tenancy",
      "inspect vnic-attachments in compartment id ocid1.compartment.oc1..g",
      "read instances in compartment id ocid1.compartment.oc1..g",
    ]
    error_message = "Instances are read only in the source's compartment."
  }

  assert {
    condition     = length(output.site_policies.controller) == 5 && !anytrue([for grant in output.site_policies.controller : strcontains(grant, "manage") && strcontains(grant, "v1/sources")])
    error_message = "A site writes only what it runs."
  }

  assert {
    condition     = keys(output.rbac) == ["publish-k8s"] && length(terraform_data.image) == 4 && length(oci_ons_notification_topic.alarms) == 1
    error_message = "The module makes the RBAC, the images and a topic."
  }
}

run "everything_given" {
  command = plan

  variables {
    architecture    = "arm64"
    manage_policies = false
    manage_rbac     = false
    alarm_actions   = ["ocid1.onstopic.oc1.iad.a", "ocid1.onstopic.oc1.iad.b"]
    packages        = { trigger = "iad.ocir.io/space/mine:1" }
    config = {
      schedule = "6h"
      sources = {
        gpu  = { provider = "oci" }
        hall = { provider = "infiniband", runOn = "hall" }
      }
      targets = {
        a = { source = "gpu", engine = "k8s", params = { cluster = { oke = "ocid1.cluster.oc1.iad.a" } } }
        b = { source = "hall", engine = "k8s", params = { cluster = { oke = "ocid1.cluster.oc1.iad.b" } } }
      }
    }
  }

  assert {
    condition     = oci_resource_scheduler_schedule.this.recurrence_details == "0 */6 * * *"
    error_message = "A given schedule stands."
  }

  assert {
    condition     = oci_events_rule.this["instances"].compartment_id == var.tenancy_id && !strcontains(oci_events_rule.this["instances"].condition, "compartmentId")
    error_message = "With no compartment named, every instance's event counts."
  }

  assert {
    condition     = contains(jsondecode(oci_events_rule.this["store"].condition).data.resourceName, "v1/sources/hall/head.json") && !strcontains(oci_events_rule.this["store"].condition, "sources/gpu")
    error_message = "Only a site's head wakes the trigger."
  }

  assert {
    condition     = oci_functions_function.wait.image == "iad.ocir.io/space/mine:1" && !contains(keys(terraform_data.image), "trigger")
    error_message = "A prebuilt image is not built, and the waiter shares the trigger's."
  }

  assert {
    condition     = length(oci_identity_policy.this) + length(oci_ons_notification_topic.alarms) == 0 && length(oci_sch_service_connector.alerts) == 2
    error_message = "What the user manages is not made."
  }

  assert {
    condition     = oci_functions_application.this.shape == "GENERIC_ARM" && length(output.rbac["publish-k8s"].clusters) == 2
    error_message = "The shape follows the architecture, and the output lists each cluster."
  }
}

run "a_schedule_that_oci_lacks" {
  command = plan

  variables {
    config = { schedule = "5m", sources = { gpu = { provider = "oci" } } }
  }

  expect_failures = [oci_objectstorage_object.config]
}

run "ocids_unknown_until_apply" {
  command = plan

  module {
    source = "./tests/same-apply"
  }

  assert {
    condition     = keys(module.fabricmap.rbac) == ["publish-k8s"]
    error_message = "Which function gets a role is known before its cluster is."
  }
}

run "a_new_bucket_under_a_key" {
  command = plan

  variables {
    packages     = { for name in ["api", "trigger", "discover-oci", "publish-k8s"] : name => "iad.ocir.io/space/mine:1" }
    kms_key      = "ocid1.key.oc1.iad.k"
    defined_tags = { "Finance.CostCenter" = "42" }
  }

  assert {
    condition     = oci_objectstorage_bucket.this[0].kms_key_id == var.kms_key && endswith(one(oci_identity_policy.key[0].statements), "target.key.id = 'ocid1.key.oc1.iad.k'")
    error_message = "The bucket has the key, and Object Storage may use that key alone."
  }

  assert {
    condition = alltrue([
      for resource in concat(values(local.deployed), values(oci_identity_policy.this), values(oci_events_rule.this), oci_objectstorage_bucket.this) :
      resource.defined_tags["Finance.CostCenter"] == "42"
    ])
    error_message = "Everything has the defined tags."
  }
}
