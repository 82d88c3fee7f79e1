"""boto3 against a stub of Bedrock."""

import gc
import io
import json
from contextlib import closing

import boto3
import pytest
import urllib3
from botocore.config import Config
from botocore.exceptions import ClientError, EndpointConnectionError, EventStreamError

from cachewhy.model.call import Marker
from cachewhy_collector.pytest_plugin.prompt_cache import PromptCache
from tests.support.clouds import BEDROCK_USAGE, frame

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "us.amazon.nova-lite-v1:0"
ACCOUNT = "arn:aws:bedrock:us-east-1:123456789012"
PROFILE = f"{ACCOUNT}:application-inference-profile/abc123"
TOOL = {"toolSpec": {"name": "read", "inputSchema": {"json": {"type": "object"}}}}
CONVERSE = {
    "toolConfig": {"tools": [TOOL]},
    "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default", "ttl": "1h"}}],
    "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
}
MESSAGES = {
    "anthropic_version": "bedrock-2023-05-31",
    "tools": [{"name": "read", "input_schema": {"type": "object"}}],
    "system": "Be brief.",
    "messages": [{"role": "user", "content": "Hi"}],
}
each_body = pytest.mark.parametrize(
    ("model", "body"), [(CLAUDE, MESSAGES), (PROFILE, MESSAGES), (NOVA, CONVERSE)]
)


def connect(url):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    config = Config(retries={"total_max_attempts": 1})
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys)


@pytest.fixture
def bedrock(clouds):
    with closing(connect(clouds.url)) as client:
        yield client


def stream(bedrock):
    return bedrock.converse_stream(modelId=CLAUDE, **CONVERSE)["stream"]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (CLAUDE, CLAUDE),
        (f"{ACCOUNT}:inference-profile/{CLAUDE}", CLAUDE),
        (f"arn:aws:bedrock:us-east-1::foundation-model/{NOVA[3:]}", NOVA[3:]),
        (PROFILE, "application-inference-profile/abc123"),
    ],
)
def test_converse(bedrock, observe, model, name):
    answer, [call] = observe(lambda: bedrock.converse(modelId=model, **CONVERSE)["output"])
    assert answer["message"]["content"] == [{"text": "Hello"}]
    assert (call.model, call.usage, call.streamed) == (name, BEDROCK_USAGE, False)
    assert (call.prompt.kinds, call.caching.markers) == ("TSU", (Marker(2, 3600),))


def test_converse_stream(bedrock, observe):
    events, [call] = observe(lambda: list(stream(bedrock)))
    assert len(events) == 4
    assert (call.usage, call.streamed, call.abandoned) == (BEDROCK_USAGE, True, False)


@each_body
def test_invoke_model(bedrock, observe, model, body):
    answer, [call] = observe(
        lambda: bedrock.invoke_model(modelId=model, body=json.dumps(body))["body"].read()
    )
    assert b"Hello" in answer
    assert (call.usage, call.prompt.kinds, call.abandoned) == (BEDROCK_USAGE, "TSU", False)


@each_body
def test_invoke_model_with_response_stream(bedrock, observe, model, body):
    invoke = bedrock.invoke_model_with_response_stream
    _, [call] = observe(lambda: list(invoke(modelId=model, body=json.dumps(body))["body"]))
    assert (call.usage, call.streamed, call.abandoned) == (BEDROCK_USAGE, True, False)


@pytest.mark.parametrize(
    "read",
    [
        lambda body: b"".join(body.iter_chunks(7)),
        lambda body: b"".join(body.readlines()),
        lambda body: io.BufferedReader(body).read(10_000),
        lambda body: "".join(io.TextIOWrapper(body.__enter__())),
    ],
    ids=["chunks", "lines", "buffered", "text"],
)
def test_a_body_is_counted_however_it_is_read(bedrock, observe, read):
    def invoke():
        body = bedrock.invoke_model(modelId=CLAUDE, body=json.dumps(MESSAGES))["body"]
        body._raw_stream.auto_close = False
        return read(body)

    _, [call] = observe(invoke)
    assert (call.usage, call.abandoned) == (BEDROCK_USAGE, False)


@pytest.mark.parametrize("model", ["amazon.titan-embed-text-v2:0", PROFILE])
def test_an_embedding_is_no_call(bedrock, observe, model):
    body = json.dumps({"inputText": "Hi"})
    _, calls = observe(lambda: bedrock.invoke_model(modelId=model, body=body)["body"].read())
    assert calls == []


def test_a_body_in_a_file_is_sent_whole_and_not_observed(bedrock, observe, clouds):
    body = json.dumps(MESSAGES).encode()
    _, calls = observe(
        lambda: bedrock.invoke_model(modelId=CLAUDE, body=io.BytesIO(body))["body"].read()
    )
    assert (calls, clouds.requests[0].body) == ([], body)


@pytest.mark.parametrize("close", [True, False], ids=["closed", "dropped"])
def test_a_stream_left_early_is_abandoned(bedrock, clouds, exported, close):
    clouds.hold_after = 1
    events = stream(bedrock)
    assert "messageStart" in next(iter(events))
    if close:
        events.close()
    else:
        del events
        gc.collect()
    [span] = exported()
    assert (span.call.abandoned, span.call.error) == (True, None)


def test_a_stream_closed_at_its_last_event_is_whole(bedrock, clouds, exported):
    clouds.hold_after = 4
    with closing(stream(bedrock)) as events:
        next(event for event in events if "metadata" in event)
    [span] = exported()
    assert (span.call.usage, span.call.abandoned) == (BEDROCK_USAGE, False)


def test_a_cut_stream_fails_as_it_would_have(bedrock, clouds, observe):
    clouds.cut_after = 2

    def read():
        with pytest.raises(urllib3.exceptions.ProtocolError) as raised:
            list(stream(bedrock))
        return str(raised.value)

    _, [call] = observe(read)
    assert (call.error, call.abandoned) == ("ProtocolError", False)


def test_an_exception_inside_a_stream_is_a_failure(bedrock, clouds, exported):
    clouds.ending = frame("throttlingException", {"message": "Slow down"}, "exception")
    with closing(stream(bedrock)) as events, pytest.raises(EventStreamError):
        list(events)
    assert [span.call.error for span in exported()] == ["provider_error"]


def test_a_refused_stream_has_its_status(bedrock, clouds, exported):
    clouds.statuses = [429]
    with pytest.raises(ClientError):
        stream(bedrock)
    assert [span.call.error for span in exported()] == ["429"]


def test_a_failed_connection_has_its_class(nowhere, exported):
    with pytest.raises(EndpointConnectionError):
        connect(nowhere).converse(modelId=CLAUDE, **CONVERSE)
    assert [span.call.error for span in exported()] == ["EndpointConnectionError"]


def test_the_pytest_check_sees_its_requests(bedrock):
    with PromptCache() as check:
        for count in range(2):
            system = [{"text": f"## Progress\nSteps taken: {count}"}]
            bedrock.converse(modelId=CLAUDE, **CONVERSE | {"system": system})

    assert "Progress" in check.failure()
