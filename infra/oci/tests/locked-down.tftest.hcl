# Applies with prebuilt images, so no program runs. tests/functions/oci runs the trigger's side.

mock_provider "oci" {
  mock_data "oci_objectstorage_namespace" {
    defaults = { namespace = "space" }
  }
  mock_data "oci_objectstorage_bucket" {
    defaults = { compartment_id = "ocid1.compartment.oc1..data", kms_key_id = "ocid1.key.oc1.iad.k", object_events_enabled = true }
  }
  mock_resource "oci_functions_invoke_function" {
    defaults = { content = "{\"problems\": \"\"}" }
  }
}
mock_provider "kubernetes" {}
mock_provider "time" {}

variables {
  tenancy_id      = "ocid1.tenancy.oc1..t"
  compartment_id  = "ocid1.compartment.oc1..c"
  region          = "us-ashburn-1"
  vcn             = { subnet_ids = ["ocid1.subnet.oc1.iad.s"] }
  packages        = { for name in ["api", "trigger", "discover-oci"] : name => "iad.ocir.io/space/mine:1" }
  config          = { sources = { gpu = { provider = "oci" } } }
  existing_bucket = "theirs"
  kms_key         = "ocid1.key.oc1.iad.k"
}

run "an_existing_bucket_with_another_key_is_refused" {
  command = plan

  variables {
    kms_key = "ocid1.key.oc1.iad.other"
  }

  expect_failures = [data.oci_objectstorage_bucket.existing]
}

run "company_rules" {
  assert {
    condition     = output.store == "oci://theirs@space" && length(oci_objectstorage_bucket.this) + length(oci_objectstorage_object_lifecycle_policy.this) + length(oci_identity_policy.key) == 0
    error_message = "The existing bucket is the store, and its settings stay its owner's."
  }

  assert {
    condition     = oci_events_rule.this["store"].compartment_id == "ocid1.compartment.oc1..data" && alltrue([for grant in local.store_grants.api : endswith(grant.in, "..data")])
    error_message = "The rule and the grants are for the bucket's own compartment."
  }

  assert {
    condition     = length(oci_functions_invoke_function.first_refresh) == 1
    error_message = "The apply waits for the verdict, and passes with it."
  }
}
