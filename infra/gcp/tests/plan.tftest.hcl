# What a plan shows. tests/functions/gcp applies the module and runs what it deployed.

mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789012" }
  }
}

mock_provider "kubernetes" {}

variables {
  project_id = "demo-project"
  region     = "us-central1"
}

run "each_function_gets_what_its_parameters_need" {
  command = plan

  variables {
    region       = "us-east5"
    queue_region = "us-east4"
    name         = "a-rather-long-prefix"
    vpc          = { network = "hpc", subnetwork = "functions" }
    site_members = { hall = "serviceAccount:hall@example.com" }
    config = {
      schedule = "2h30m"
      sources = {
        gpu = { provider = "gcp", params = { project_id = "gpu-project", zones = ["us-central1-a"] } }
        ib  = { provider = "test", runOn = "hall" }
        scan = { provider = "infiniband", params = { ssh = [
          { host = "10.0.0.3", user = "scan", hostKey = "ssh-ed25519 AAAA", keySecret = "projects/p/secrets/first" },
          { host = "10.0.0.4", user = "scan", hostKey = "ssh-ed25519 AAAA", keySecret = "projects/p/secrets/second" },
        ] } }
      }
      targets = {
        labels = { source = "gpu", engine = "k8s", params = { cluster = { gke = "projects/gke-project/locations/us-east1/clusters/train" } } }
        slurm = { source = "ib", engine = "slurm", params = {
          topologyConfigPath = "/etc/slurm/topology.conf"
          controller = { ssh = {
            host = "10.0.0.2", user = "slurm", hostKey = "ssh-ed25519 AAAA", keySecret = "projects/p/secrets/key/versions/3"
          } }
        } }
      }
    }
  }

  assert {
    condition     = keys(local.services) == ["api", "discover-gcp", "discover-infiniband", "publish-k8s", "publish-slurm", "reader", "trigger"]
    error_message = "A site's source needs no function; each other provider and engine has one."
  }

  assert {
    condition = { for role in google_project_iam_custom_role.reach : role.project => join(" ", role.permissions) } == {
      gpu-project = "compute.instances.list"
      gke-project = "container.clusters.connect container.clusters.get"
    }
    error_message = "Permissions belong in the project of what they reach, and follow the parameters."
  }

  assert {
    condition     = [for grant in google_secret_manager_secret_iam_member.reader : grant.secret_id] == ["projects/p/secrets/first", "projects/p/secrets/second", "projects/p/secrets/key"]
    error_message = "The named secrets are readable, those in a list of logins too, and no other."
  }

  assert {
    condition     = keys(google_logging_project_sink.instances) == ["demo-project", "gpu-project"]
    error_message = "Each project with instances needs a sink."
  }

  assert {
    condition = alltrue([
      for name, function in local.services :
      (function.service_config[0].ingress_settings == "ALLOW_ALL") == contains(["api", "reader"], name) &&
      length(function.service_config[0].direct_vpc_network_interface) == (strcontains(name, "-") ? 1 : 0)
    ])
    error_message = "Only the API is reachable from outside, and only workers enter the VPC."
  }

  assert {
    condition     = length(google_cloud_run_v2_service_iam_member.api) == 0 && google_storage_bucket.store[0].public_access_prevention == "enforced"
    error_message = "The API and the bucket are closed by default."
  }

  assert {
    condition     = length(distinct(values(local.account_ids))) == 9 && max([for id in local.account_ids : length(id)]...) == 30
    error_message = "Shortened account ids must stay distinct."
  }

  assert {
    condition = toset(concat(
      values(google_cloud_tasks_queue.this)[*].location,
      values(google_cloud_tasks_queue_iam_member.sender)[*].location,
      [google_cloud_scheduler_job.schedule.region],
    )) == toset(["us-east4"]) && toset([for function in local.services : function.location]) == toset(["us-east5"])
    error_message = "The queues and the schedule have a region of their own."
  }

  assert {
    condition     = local.environments["publish-k8s"].FABRICMAP_GCP_VPC == "us-east5/hpc"
    error_message = "A worker knows from where it reaches private addresses."
  }

  assert {
    condition     = google_cloud_scheduler_job.schedule.schedule == "0 */2 * * *"
    error_message = "A period that cron lacks becomes a shorter one."
  }

  assert {
    condition     = contains(keys(google_storage_bucket_iam_member.store), "site-hall/create-0") && !contains(keys(google_storage_bucket_iam_member.store), "reader/create-0")
    error_message = "A site writes to the bucket; the readers' function does not."
  }
}

run "values_that_are_unknown_until_apply_can_be_planned" {
  command = plan

  module {
    source = "./examples/slurm-ssh"
  }

  variables {
    vpc        = { network = "hpc", subnetwork = "functions" }
    controller = { address = "10.0.0.2", host_key = "ssh-ed25519 AAAA" }
  }

  assert {
    condition     = keys(module.fabricmap.service_accounts) == ["api", "discover-gcp", "publish-slurm", "reader", "trigger"]
    error_message = "The functions are known before the secret exists."
  }
}

run "a_cluster_of_the_same_apply_can_be_planned" {
  command = plan

  module {
    source = "./tests/new-cluster"
  }

  assert {
    condition     = keys(module.fabricmap.rbac) == ["publish-k8s"]
    error_message = "The function's RBAC is planned before the cluster exists."
  }
}

run "a_region_without_queues_is_refused" {
  command = plan

  variables {
    config      = {}
    region      = "us-east5"
    api_readers = ["allAuthenticatedUsers"]
  }

  expect_failures = [var.queue_region, var.api_readers]
}

run "a_public_api_and_bad_inputs_are_refused" {
  command = plan

  variables {
    config       = {}
    api_invokers = ["allUsers"]
    name         = "Fabric"
    region       = "us-central1-a"
  }

  expect_failures = [var.api_invokers, var.name, var.region]
}
