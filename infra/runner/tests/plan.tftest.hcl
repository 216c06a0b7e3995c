mock_provider "helm" {}

variables {
  image  = { repository = "example/fabricmap" }
  values = { provider = { name = "crusoe" } }
}

run "passes_values_on" {
  command = plan

  assert {
    condition     = yamldecode(helm_release.this.values[0]).provider.name == "crusoe"
    error_message = "The values did not reach the chart."
  }

  assert {
    condition     = output.url == "http://fabricmap.fabricmap:49021" && output.token_secret == "fabricmap-token"
    error_message = "The outputs do not name the chart's objects."
  }
}

run "joins_a_clouds_bucket" {
  command = plan

  variables {
    site   = { name = "hall", config_url = "s3://bucket/config/abc.json" }
    values = { auth = { enabled = false }, serviceAccount = { name = "mapper" } }
  }

  assert {
    condition     = yamldecode(helm_release.this.values[1]).configUrl == "s3://bucket/config/abc.json" && yamldecode(helm_release.this.values[1]).site == "hall"
    error_message = "The site did not reach the chart."
  }

  assert {
    condition     = output.token_secret == null && output.service_account.name == "mapper"
    error_message = "The outputs do not follow the values."
  }
}

run "keeps_credentials_out_of_the_state" {
  command = plan

  variables {
    values = { provider = { name = "netq", creds = { password = "dummy" } } }
  }

  expect_failures = [var.values]
}

run "needs_a_source" {
  command = plan

  variables {
    values = {}
  }

  expect_failures = [var.values]
}
