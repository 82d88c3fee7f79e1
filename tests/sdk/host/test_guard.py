"""A fault in the SDK must not become the application's."""

import httpx2
import pytest

from cachewhy.host.guard import Guard


def broken(*args, **kwargs):
    raise RuntimeError


def test_a_failure_is_logged_once_and_without_its_text(caplog):
    guard, prompt = Guard(), "a patient's name"
    for _ in range(3):
        with guard:
            raise ValueError(prompt)
    [line] = caplog.messages
    assert "ValueError at test_guard.py:" in line
    assert prompt not in caplog.text


def test_an_interrupt_is_not_absorbed():
    with pytest.raises(KeyboardInterrupt), Guard():
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "part",
    [
        "capture.httpx.is_watched",
        "capture.observation.current_span",
        "capture.observation.ResponseBuffer",
        "formats.events.ResponseBuffer.add",
        "formats.events.ResponseBuffer.body",
        "source_index.CodeIndex.refresh",
        "fingerprint.fingerprinter.Fingerprinter.call",
        "export.outbox.Outbox.add",
    ],
)
def test_calls_and_later_spans_survive_a_fault(part, stub_provider, exported, absorbed):
    def stream(model):
        url, body = f"{stub_provider.url}/v1/chat/completions", {"model": model, "stream": True}
        with httpx2.stream("POST", url, json=body, verify=False) as response:
            return response.read()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"cachewhy.{part}", broken)
        answer = stream("first")
        exported()
    assert absorbed
    absorbed.clear()
    assert stream("second") == answer
    assert exported()[-1].call.response_id == "chatcmpl-1"
