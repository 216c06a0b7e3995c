"""Live discovery, by the real SDK."""

import time

import pytest
from werkzeug import Response

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.errors import BadInput, OutOfTime, Permanent, Transient
from fabricmap.inputs.params import Need
from fabricmap.plugin.provider import Scope
from fabricmap.providers.aws import AwsProvider
from tests.standins.aws import refusal
from tests.standins.aws.calls import SECOND_ACCOUNT
from tests.standins.aws.ec2 import ec2_answer

pytest_plugins = ["tests.standins.aws.fixtures"]

TOPOLOGY, LISTING = "ec2:DescribeInstanceTopology", "ec2:DescribeInstances"
PATH = ["nn-core", "nn-spine", "nn-leaf"]
SECOND = 0.1  # EC2's rate and the provider's pace, both ten times as fast


@pytest.fixture(autouse=True)
def quick_seconds(monkeypatch):
    monkeypatch.setattr("fabricmap.providers.aws.ec2._SLOW_SECONDS", SECOND * 1.3)


def discover(params=None, *, nodes=None, page_size=None, creds=None, seconds=120):
    credentials = creds and AwsProvider.Credentials.parse(creds)
    context = Context(Deadline(seconds))
    provider = AwsProvider(AwsProvider.Params.parse(params), context, credentials)
    return provider.discover(Scope(nodes or {}, page_size))


def ids(instances):
    return {each["InstanceId"] for each in instances}


@pytest.mark.fault("C12", "B28")
def test_paths_are_leaf_first_at_any_depth(aws):
    (three,) = aws.ec2.launch(PATH, block="cr-1", tags={"Name": "gpu1"})
    (four,) = aws.ec2.launch(["nn-core", "nn-a", "nn-b", "nn-c"])
    (two,) = aws.ec2.launch(["nn-x", "nn-y"])
    found = discover().by_id
    host = three["PrivateDnsName"]
    assert found[three["InstanceId"]][1:7] == (
        "us-east-1",
        ("nn-leaf", "nn-spine", "nn-core"),
        "cr-1",
        "",
        (host.partition(".")[0], host, "gpu1"),
        (three["PrivateIpAddress"],),
    )
    assert found[four["InstanceId"]].path == ("nn-c", "nn-b", "nn-a", "nn-core")
    assert found[two["InstanceId"]].path == ("nn-y", "nn-x")


def test_only_first_interfaces_give_addresses(aws):
    interfaces = "".join(
        f"<item><privateIpAddress>10.0.0.{card}</privateIpAddress>"
        f"<attachment><deviceIndex>{device}</deviceIndex></attachment></item>"
        for card, device in enumerate([1, 0, 2])
    )
    instance = (
        "<instanceId>i-1</instanceId><privateIpAddress>10.0.0.9</privateIpAddress>"
        f"<ipv6Address>fd00::1</ipv6Address><networkInterfaceSet>{interfaces}</networkInterfaceSet>"
    )
    listing = f"<item><instancesSet><item>{instance}</item></instancesSet></item>"
    aws.faults[LISTING] = [
        ec2_answer("DescribeInstances", f"<reservationSet>{listing}</reservationSet>")
    ]
    assert discover().by_id["i-1"].addresses == ("10.0.0.1", "10.0.0.9", "fd00::1")


@pytest.mark.fault("C13")
def test_an_instance_without_a_record_is_listed_without_a_place(aws):
    unplaced = aws.ec2.launch(None) + aws.ec2.launch([])
    (late,) = aws.ec2.launch(PATH, kind="p6e-gb200.36xlarge")
    aws.ec2.launch(PATH, kind="p6e-gb200.36xlarge", block="cr-1")
    graph = discover()
    assert {each.id for each in graph.instances if not each.path} == ids(unplaced)
    (finding,) = graph.findings
    assert finding.nodes == graph.by_id[late["InstanceId"]].names[:1]
    assert "UltraServer" in finding.message


def test_tags_types_and_state_limit_the_scope(aws):
    wanted = aws.ec2.launch(PATH, tags={"cluster": "a"}) + aws.ec2.launch(
        PATH, tags={"cluster": "b"}
    )
    aws.ec2.launch(PATH, tags={"cluster": "c"})
    aws.ec2.launch(PATH, tags={"cluster": "a"}, kind="m5.large")
    stopped = aws.ec2.launch(PATH, tags={"cluster": "a"})
    aws.client("ec2").stop_instances(InstanceIds=list(ids(stopped)))
    params = {"tags": {"cluster": ["a", "b"]}, "instanceTypes": ["p5.48xlarge"]}
    assert set(discover(params).by_id) == ids(wanted)


def test_an_empty_scope_is_an_empty_graph_and_scans_nothing(aws):
    aws.ec2.launch(PATH)
    assert discover({"tags": {"cluster": "other"}}).instances == ()
    assert not aws.made(TOPOLOGY)


@pytest.mark.fault("B27")
def test_each_region_is_asked(aws):
    (east,) = ids(aws.ec2.launch(PATH))
    (west,) = ids(aws.ec2.launch(["nn-w"], region="us-west-2"))
    expected = {east: ("us-east-1", "nn-leaf"), west: ("us-west-2", "nn-w")}
    for graph in (
        discover({"regions": ["us-east-1", "us-west-2"]}),
        discover(nodes={"": {east: "a"}, "us-west-2": {west: "b"}}),
    ):
        assert {each.id: (each.region, each.path[0]) for each in graph.instances} == expected


@pytest.mark.fault("C11", "B23")
def test_many_instances_go_in_batches_and_every_page_is_followed(aws):
    launched = ids(aws.ec2.launch(PATH, 105))
    for _ in range(7):
        launched |= ids(aws.ec2.launch(PATH))
    forgotten = {f"i-{number:017x}": f"gone{number}" for number in range(150)}
    nodes = {"us-east-1": {id_: id_ for id_ in launched} | forgotten}
    for graph in (discover(page_size=1), discover(page_size=5000), discover(nodes=nodes)):
        assert {each.id for each in graph.instances if each.path} == launched


def list_many(aws, count, managed=0):
    """Instances that moto would take too long to launch. Returns their ids."""
    many = [f"i-{number:017x}" for number in range(count)]
    aws.ec2.records["us-east-1"] = dict.fromkeys(many, (PATH, "", "p5.48xlarge"))
    aws.ec2.managed = set(many[:managed])
    operator = "<operator><managed>true</managed></operator>"
    items = [
        f"<item><instanceId>{id_}</instanceId>{operator * (id_ in aws.ec2.managed)}</item>"
        for id_ in many
    ]
    listing = f"<item><instancesSet>{''.join(items)}</instancesSet></item>"
    aws.faults[LISTING] = [
        ec2_answer("DescribeInstances", f"<reservationSet>{listing}</reservationSet>")
    ]
    return set(many)


@pytest.mark.fault("D35")
def test_a_large_fleet_takes_one_call_for_a_hundred_at_the_rate_that_ec2_allows(aws):
    launched = list_many(aws, 2000)
    aws.ec2.seconds_between_calls = SECOND
    assert {each.id for each in discover().instances if each.path} == launched
    assert len(aws.made(TOPOLOGY)) - aws.ec2.throttled == 20
    assert aws.ec2.throttled < 10


@pytest.mark.fault("D34")
def test_instances_that_eks_auto_mode_manages_are_listed_and_placed(aws):
    aws.ec2.managed = ids(aws.ec2.launch(PATH, 2))
    assert {each.id for each in discover().instances if each.path} == aws.ec2.managed
    launched = list_many(aws, 150, managed=30)
    assert {each.id for each in discover().instances if each.path} == launched


@pytest.mark.fault("D34")
def test_a_managed_instance_keeps_its_place_beside_an_id_that_fails_their_call(aws):
    launched = list_many(aws, 9, managed=9)
    del aws.ec2.records["us-east-1"][min(launched)]
    aws.ec2.refuses_unknown_ids = True
    assert {each.id for each in discover().instances if not each.path} == {min(launched)}


@pytest.mark.fault("D35")
def test_a_cluster_in_a_crowded_region_does_not_wait_for_the_others_records(aws):
    launched = list_many(aws, 120)
    records = aws.ec2.records["us-east-1"]
    others = {f"i-f{number:016x}": (PATH, "", "p5.48xlarge") for number in range(20_000)}
    aws.ec2.records["us-east-1"] = others | records
    assert {each.id for each in discover().instances if each.path} == launched
    assert len(aws.made(TOPOLOGY)) == 2 * 120 / 20


def test_a_role_opens_another_account(aws, foreign_role):
    aws.ec2.launch(PATH)
    theirs = ids(aws.ec2.launch(PATH, key=aws.admin_of(SECOND_ACCOUNT)))
    params = {"roleArn": foreign_role(LISTING, TOPOLOGY)}
    graph = discover(params, creds={"accessKeyId": "GIVEN", "secretAccessKey": "s"})
    assert {each.id for each in graph.instances if each.path} == theirs
    assert [call.key for call in aws.made("sts:AssumeRole")] == ["GIVEN"]
    assert set(AwsProvider.Params.parse(params).needs()) == {
        (Need.EXTRA, "aws"),
        (Need.AWS, "sts:AssumeRole"),
        (Need.ROLE, params["roleArn"]),
    }


def test_a_role_that_does_not_trust_the_caller_is_named(aws, foreign_role):
    with pytest.raises(Permanent, match=r"sts:AssumeRole on .*role/far.*trust policy"):
        discover({"roleArn": foreign_role(LISTING, trusted="999999999999")})
    with pytest.raises(BadInput, match="roleArn: should be a role's ARN"):
        discover({"roleArn": "far"})


def test_a_role_that_lacks_a_permission_is_named(aws, foreign_role):
    with pytest.raises(Permanent, match=f"as arn:.*role/far: denied; grant the .* {LISTING}"):
        discover({"roleArn": foreign_role(TOPOLOGY)})


def test_a_request_may_know_its_nodes_by_name(aws):
    (instance,) = aws.ec2.launch(PATH, tags={"Name": "gpu1"})
    assert set(discover(nodes={"us-east-1": {"gpu1": "gpu1"}}).by_id) == {instance["InstanceId"]}


def test_an_id_that_fails_its_batch_leads_to_one_plain_listing(aws):
    placed = ids(aws.ec2.launch(PATH, 2))
    aws.ec2.launch(None)
    aws.ec2.refuses_unknown_ids = True
    graph = discover()
    assert len(graph.instances) == 3
    assert {each.id for each in graph.instances if each.path} == placed


@pytest.mark.fault("B31")
def test_throttling_and_server_errors_are_retried(aws):
    aws.ec2.launch(PATH)
    aws.faults[TOPOLOGY] = [
        refusal("ec2", "RequestLimitExceeded", 503),
        refusal("ec2", "InternalError", 500),
    ]
    assert discover().instances[0].path


@pytest.mark.parametrize("action", [TOPOLOGY, LISTING])
def test_a_failed_page_fails_the_discovery(aws, action):
    for _ in range(6):
        aws.ec2.launch(PATH)
    aws.ec2.ids_to_a_page = 5
    aws.faults[action] = [None, *[refusal("ec2", "RequestLimitExceeded", 503)] * 9]
    with pytest.raises(Transient, match=f"{action} on us-east-1.*RequestLimitExceeded"):
        discover(page_size=5)


@pytest.mark.fault("B22")
def test_endless_paging_is_an_error(aws):
    aws.ec2.launch(PATH)
    pages = [ec2_answer("DescribeInstanceTopology", "<instanceSet/>", token) for token in "aba"]
    aws.faults[TOPOLOGY] = pages
    with pytest.raises(Transient, match="same page token"):
        discover()


@pytest.mark.parametrize("page", ["<html><body>Sign in</body></html>", "<p>broken<br>", ""])
def test_a_page_that_is_not_ec2s_is_not_an_empty_cluster(aws, page):
    aws.faults[LISTING] = [Response(page)] * 9
    with pytest.raises(Transient, match="not AWS's"):
        discover()


@pytest.mark.fault("B30")
@pytest.mark.parametrize(
    ("code", "status", "says"),
    [
        ("UnauthorizedOperation", 403, "grant the permission ec2:DescribeInstanceTopology"),
        ("UnsupportedOperation", 400, "region does not offer"),
        ("AuthFailure", 401, "wrong or have expired"),
    ],
)
def test_a_refusal_names_its_cause_and_quotes_nothing(aws, code, status, says):
    aws.ec2.launch(PATH)
    aws.faults[TOPOLOGY] = [refusal("ec2", code, status, "token hunter2")]
    with pytest.raises(Permanent, match=says) as raised:
        discover()
    assert "hunter2" not in str(raised.value)


def test_a_hanging_call_ends_with_the_deadline(aws):
    aws.faults[LISTING] = [lambda _: time.sleep(8) or Response(status=500)]
    with pytest.raises(OutOfTime, match=LISTING):
        discover(seconds=1)


@pytest.mark.fault("B29")
def test_given_credentials_are_used_and_else_the_sdks_own(aws):
    discover(creds={"accessKeyId": "GIVEN", "secretAccessKey": "s", "token": "session\n"})
    discover()
    given, default = aws.made(LISTING)
    assert (given.key, given.headers["X-Amz-Security-Token"]) == ("GIVEN", "session")
    assert default.key == "test"


def test_a_region_must_be_one(aws):
    with pytest.raises(BadInput, match="not an AWS region"):
        discover(nodes={"us-east-1a": {"i-0123456789abcdef0": "a"}})
    with pytest.raises(BadInput, match=r"regions\[0\]"):
        discover({"regions": ["US East"]})
    assert not aws.made(LISTING)


def test_needs_are_the_calls_that_it_makes(aws):
    aws.ec2.launch(PATH)
    discover()
    made = {(Need.AWS, call.action) for call in aws.calls if call.key != "admin"}
    assert set(AwsProvider.Params().needs()) == made | {(Need.EXTRA, "aws")}
    assert set(AwsProvider.Params(input="f").needs()) == {(Need.READ, "f")}
