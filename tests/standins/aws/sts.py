"""AssumeRole, which moto grants to anybody."""

from werkzeug import Response

from tests.standins.aws.calls import ACCOUNT, refusal
from tests.standins.aws.iam import trusts


def policy_of(aws, role):
    """The role's trust policy, and its one inline policy."""
    iam = aws.client("iam", key=aws.admin_of(role.split(":")[4]))
    name = {"RoleName": role.rpartition("/")[2]}
    assert not iam.list_attached_role_policies(**name)["AttachedPolicies"]
    (policy,) = iam.list_role_policies(**name)["PolicyNames"]
    trust = iam.get_role(**name)["Role"]["AssumeRolePolicyDocument"]
    return trust, iam.get_role_policy(**name, PolicyName=policy)["PolicyDocument"]


def assume_role(aws, call):
    """The new access key is `as-` and the role's name."""
    role = call.params["RoleArn"]
    trust, policy = policy_of(aws, role)
    if not trusts(trust, aws.principals.get(call.key, f"arn:aws:iam::{ACCOUNT}:user/{call.key}")):
        return refusal("sts", "AccessDenied", 403)
    key = f"as-{role.rpartition('/')[2]}"
    aws.accounts[key], aws.principals[key], aws.policies[key] = role.split(":")[4], role, policy
    return Response(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials>"
        f"<AccessKeyId>{key}</AccessKeyId><SecretAccessKey>test</SecretAccessKey>"
        "<SessionToken>session</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )
