"""What Google Cloud refuses in a new project, as its documents and its users report it."""

from tests.infra.applying import Timeline

SPREADS_IN = 60  # seconds, for a new role, account or binding


def refusals(resources):
    timeline = Timeline(resources)

    def of_type(*types):
        return [each for each in resources if each["type"] in types]

    def too_soon(made, user):
        return timeline.seconds_between(made, user) < SPREADS_IN

    bindings = [each for each in resources if each["type"].endswith("_iam_member")]
    roles = {each["values"]["name"]: each for each in of_type("google_project_iam_custom_role")}
    accounts = {
        f"serviceAccount:{each['values']['email']}": each
        for each in of_type("google_service_account")
    }
    agents = [
        each
        for each in of_type("google_workload_identity_service_agent")
        if each["values"]["parent"].endswith("/pubsub.googleapis.com")
    ]
    for binding in bindings:
        role, member = binding["values"]["role"], binding["values"]["member"]
        if role in roles and too_soon(roles[role], binding):
            yield f"{binding['address']}: 400, the role does not exist"
        if member in accounts and too_soon(accounts[member], binding):
            yield f"{binding['address']}: 400, the service account does not exist"
        if "@gcp-sa-pubsub." in member and all(too_soon(each, binding) for each in agents):
            yield f"{binding['address']}: 400, Pub/Sub's service agent does not exist"

    functions = of_type("google_cloudfunctions2_function")
    (builder,) = (member for member, each in accounts.items() if each["name"] == "builder")
    for function in functions:
        if any(too_soon(it, function) for it in bindings if it["values"]["member"] == builder):
            yield f"{function['address']}: the build failed, its account lacks a permission"
    first = [
        each["address"]
        for each in functions
        if all(timeline.seconds_between(other, each) < 0 for other in functions)
    ]
    if len(first) > 1:
        yield f"{first}: 409, the bucket gcf-v2-sources exists already"
