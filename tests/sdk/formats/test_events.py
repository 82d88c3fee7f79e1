import pytest

from cachewhy.formats.events import is_whole


@pytest.mark.parametrize(
    ("last", "whole"),
    [
        (b'{"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}\n\n', True),
        (b'{"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usa', False),
        (b'{"type": "message_delta", "delta": {"stop_reason": null}, "usage": {}}\n\n', False),
        (b'{"choices": [{"stop_reason": "</s>"}]}\n\n', False),
    ],
)
def test_an_anthropic_stream_is_whole_at_its_stop_reason(last, whole):
    assert is_whole(b'data: {"type": "ping"}\n\ndata: ' + last) is whole
