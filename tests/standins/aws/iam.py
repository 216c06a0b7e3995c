"""Evaluates the part of IAM's policy language that the module uses, and refuses any other."""

from fnmatch import fnmatchcase


def listed(value):
    return value if isinstance(value, list) else [value]


def allows(policy, action, resource, context=None):
    return any(_applies(each, action, resource, context or {}) for each in policy["Statement"])


def trusts(policy, principal):
    """Whether a role's trust policy lets in that user or role."""
    root = f"arn:aws:iam::{principal.split(':')[4]}:root"
    for statement in policy["Statement"]:
        conditions = statement.get("Condition", {"ArnLike": {"aws:PrincipalArn": "*"}})
        assert (statement["Effect"], statement["Action"]) == ("Allow", "sts:AssumeRole")
        assert conditions.keys() == {"ArnLike"}
        patterns = listed(conditions["ArnLike"]["aws:PrincipalArn"])
        if {root, principal} & set(listed(statement["Principal"].get("AWS"))):
            return any(fnmatchcase(principal, pattern) for pattern in patterns)
    return False


def _applies(statement, action, resource, context):
    assert statement["Effect"] == "Allow"
    assert statement.keys() <= {"Sid", "Effect", "Action", "Resource", "Condition"}
    conditions = statement.get("Condition", {})
    assert conditions.keys() <= {"StringEquals"}
    return (
        action in listed(statement["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
        and all(
            context.get(key) in listed(value)
            for key, value in conditions.get("StringEquals", {}).items()
        )
    )
