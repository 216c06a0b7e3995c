mock_provider "aws" {
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
}

mock_provider "kubernetes" {}

run "with_a_controller_made_in_the_same_apply" {
  command = plan

  module {
    source = "./tests/same-apply"
  }

  assert {
    condition     = keys(module.fabricmap.roles) == ["api", "discover-aws", "publish-k8s", "publish-slurm", "trigger"]
    error_message = "The functions are known, though a parameter is not."
  }
  assert {
    condition     = keys(module.slinky.roles) == ["*", "slurm"] && module.slinky.roles["slurm"] == { "/pods" = ["list"], "/pods/exec" = ["create", "get"] }
    error_message = "Each namespace gets a role of its own."
  }
}
