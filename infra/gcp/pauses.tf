# IAM takes about a minute to know a new role, account or binding, and refuses its use until then.

module "new_identities" {
  source = "../modules/pause"

  seconds = var.iam_wait_seconds
  after = concat(
    [
      for roles in [google_project_iam_custom_role.objects, google_project_iam_custom_role.reach, google_project_iam_custom_role.tasks] :
      values(roles)[*].name
    ],
    [values(google_service_account.function)[*].unique_id],
    [google_service_account.builder.unique_id, google_service_account.invoker.unique_id],
    [google_workload_identity_service_agent.pubsub.id, data.google_storage_project_service_account.this.email_address],
  )
}

module "new_builder" {
  source = "../modules/pause"

  seconds = var.iam_wait_seconds
  after   = [values(google_project_iam_member.builder)[*].id, google_artifact_registry_repository_iam_member.builder.id]
}
