"""The handlers in this process, with events that are wrong and batches that partly fail."""

import json
import logging
from types import SimpleNamespace

import pytest
import urllib3

from fabricmap.backends.queue import Ask, Discover, Publish, decode_message
from fabricmap.errors import BadInput, Permanent
from functions.aws import api, deployment, trigger, worker
from tests.standins.aws import refusal
from tests.standins.aws.awslambda import url_event

pytest_plugins = ["tests.standins.aws.fixtures"]

CONFIG = {
    "sources": {"gpu": {"provider": "aws"}, "ib": {"provider": "infiniband", "runOn": "hall"}},
    "targets": {"text": {"source": "ib", "engine": "graph"}},
}
MALFORMED = [None, 7, "text", [], {}, {"source": {}}, {"Records": 7}, {"Records": [None, {}]}]


def lambda_context(seconds=280):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)


@pytest.fixture(autouse=True)
def queues(aws, monkeypatch):
    aws.client("s3").create_bucket(Bucket="maps")
    aws.client("s3").put_object(Bucket="maps", Key="config/a.json", Body=json.dumps(CONFIG))
    urls = {
        name: aws.client("sqs").create_queue(QueueName=name)["QueueUrl"]
        for name in ("discover-aws", "publish-graph")
    }
    monkeypatch.setenv("FABRICMAP_CONFIG", "s3://maps/config/a.json")
    monkeypatch.setenv("FABRICMAP_QUEUES", json.dumps(urls))
    for logger in (logging.root, logging.getLogger("fabricmap")):  # a function takes these over
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(logger, "level", logger.level)
    for cached in (deployment.queue, deployment.dispatcher, api._app):
        cached.cache_clear()
    return urls


def sent(aws):
    return [decode_message(call.params["MessageBody"]) for call in aws.made("sqs:SendMessage")]


def test_malformed_and_foreign_events_are_logged_and_dropped(aws, capsys):
    foreign = [
        {"source": "aws.ec2", "detail-type": "EBS Volume Notification"},
        {"Records": [{"eventName": "ObjectRemoved:Delete", "s3": {"object": {"key": "a"}}}]},
    ]
    for event in MALFORMED + foreign:
        assert trigger.handler(event, None) is None
        assert worker.handler(event, lambda_context()) == {"batchItemFailures": []}
        assert api.handler(event, None)["statusCode"] == 400
    assert capsys.readouterr().err.count("dropped an event") == 3 * len(MALFORMED + foreign)
    assert sent(aws) == []


def test_a_sites_head_wakes_its_targets(aws):
    records = [
        {"eventName": "ObjectCreated:Put", "s3": {"object": {"key": key}}}
        for key in ("v1/sources/gpu/head.json", "v1%2Fsources/ib/head.json", "packages/api.zip")
    ]
    trigger.handler({"Records": records}, None)
    assert sent(aws) == [Publish(name="text", engine="graph")]


def batch(aws, url, *bodies):
    sqs, records = aws.client("sqs"), []
    for body in bodies:
        sqs.send_message(QueueUrl=url, MessageBody=body)
        (received,) = sqs.receive_message(QueueUrl=url)["Messages"]
        records.append({key[0].lower() + key[1:]: value for key, value in received.items()})
    return {"Records": records}


def discovery(name="gpu"):
    return Discover(name=name, provider="aws", due=1).encode()


def test_only_the_failed_message_of_a_batch_comes_back_and_soon(aws, queues):
    aws.faults["ec2:DescribeInstances"] = [refusal("ec2", "Unavailable", 503)] * 9
    event = batch(aws, queues["discover-aws"], "not a message", discovery(), discovery("gone"))
    failed = event["Records"][1]
    reply = worker.handler(event, lambda_context())
    assert reply == {"batchItemFailures": [{"itemIdentifier": failed["messageId"]}]}
    (call,) = aws.made("sqs:ChangeMessageVisibility")
    assert call.params["ReceiptHandle"] == failed["receiptHandle"]
    assert call.params["VisibilityTimeout"] == 15


def test_a_denied_call_is_named_and_not_retried(aws, queues, capsys):
    aws.faults["ec2:DescribeInstances"] = [refusal("ec2", "UnauthorizedOperation", 403)]
    reply = worker.handler(batch(aws, queues["discover-aws"], discovery()), lambda_context())
    assert reply == {"batchItemFailures": []}
    assert "grant the permission ec2:DescribeInstances" in capsys.readouterr().err


def test_no_step_starts_at_the_end_of_an_invocation(aws, queues):
    aws.faults["sqs:ChangeMessageVisibility"] = [refusal("sqs", "ReceiptHandleIsInvalid")]
    reply = worker.handler(batch(aws, queues["discover-aws"], discovery()), lambda_context(25))
    assert len(reply["batchItemFailures"]) == 1
    assert not aws.made("ec2:DescribeInstances")


def test_the_api_takes_text_and_base64_bodies(aws):
    body = '{"provider": {"name": "aws"}, "engine": {"name": "graph"}}'
    encoded = url_event("POST", "/v1/generate", body=body.encode("utf-16"))
    plain = encoded | {"body": body, "isBase64Encoded": False}
    first, second = api.handler(encoded, None), api.handler(plain, None)
    assert first["statusCode"] == 202 and first["body"] == second["body"]
    asked = api.handler(url_event("GET", "/v1/topology", f"uid={first['body']}"), None)
    assert asked["statusCode"] == 202
    assert api.handler(url_event("GET", "/v1/absent"), None)["statusCode"] == 404


def test_the_api_redirects_to_an_answer_that_is_too_large_for_lambda(aws, monkeypatch):
    event = url_event("GET", "/v1/absent")
    answer = api.handler(event, None)["body"]
    monkeypatch.setattr(api, "_MAX_REPLY_BYTES", len(answer))
    reply = api.handler(event, None)
    assert reply["statusCode"] == 303
    assert urllib3.request("GET", reply["headers"]["location"]).data.decode() == answer


def test_the_api_says_when_it_cannot_read_its_configuration(aws):
    aws.policies["test"] = {"Statement": []}
    reply = api.handler(url_event("GET", "/healthz"), None)
    assert reply["statusCode"] == 503 and "s3:GetObject" in reply["body"]


@pytest.mark.fault("E47")
def test_on_its_last_try_a_message_is_dropped_if_the_next_tick_redoes_it(aws, queues, monkeypatch):
    def comes_back(body, tries):
        event = batch(aws, queues["discover-aws"], body)
        event["Records"][0]["attributes"] = {"ApproximateReceiveCount": str(tries)}
        return bool(worker.handler(event, lambda_context())["batchItemFailures"])

    monkeypatch.setenv("FABRICMAP_MOST_TRIES", "45")
    deployment.dispatcher()
    aws.faults["s3:GetObject"] = [refusal("s3", "ServiceUnavailable", 503)] * 99
    assert comes_back(discovery(), 44)
    assert not comes_back(discovery(), 45)
    assert comes_back(Ask(name="text", engine="graph").encode(), 45)


DEPLOYED = {"source": "fabricmap", "detail-type": "Deployed", "wait": 0}


@pytest.mark.fault("E48")
def test_the_first_refresh_waits_for_a_configuration_that_s3_does_not_show_yet(aws):
    missing = refusal("s3", "NoSuchKey", 404)
    aws.faults["s3:GetObject"] = [missing, None, missing]
    trigger.handler(DEPLOYED, None)
    assert len(sent(aws)) == 6


def test_the_first_refresh_refuses_what_a_plan_with_prebuilt_packages_let_through(aws):
    config = {"sources": {"ib": {"provider": "infiniband"}}}
    aws.client("s3").put_object(Bucket="maps", Key="config/a.json", Body=json.dumps(config))
    with pytest.raises(BadInput, match="config: sources.ib: a function has no InfiniBand adapter"):
        trigger.handler(DEPLOYED | {"wait": 300}, None)
    assert sent(aws) == []


@pytest.mark.fault("E42")
def test_the_first_refresh_fails_with_a_source_that_only_sites_follow(aws, queues):
    aws.faults["ec2:DescribeInstances"] = [refusal("ec2", "UnauthorizedOperation", 403)]
    worker.handler(batch(aws, queues["discover-aws"], discovery()), lambda_context())
    with pytest.raises(Permanent, match="source gpu: .*grant the permission ec2:DescribeInstances"):
        trigger.handler(DEPLOYED | {"wait": 1}, None)


@pytest.mark.fault("E44")
@pytest.mark.parametrize(("allow", "status"), [({}, 202), ({"overrides": False}, 403)])
def test_an_operator_may_undo_unless_the_configuration_forbids_it(aws, allow, status):
    config = json.dumps(CONFIG | {"allow": allow})
    aws.client("s3").put_object(Bucket="maps", Key="config/a.json", Body=config)
    event = url_event("POST", "/v1/overrides", body=b'{"verb": "pause", "targets": ["text"]}')
    reply = api.handler(event, None)
    assert reply["statusCode"] == status, reply
