"""Every HTTP stack that is watched."""

from cachewhy.capture.aiohttp import AiohttpHook
from cachewhy.capture.botocore import BotocoreHook
from cachewhy.capture.hook import Hook
from cachewhy.capture.httpx import HttpxHook
from cachewhy.capture.observation import Recorder


def install_hooks(recorder: Recorder) -> list[Hook]:
    hooks: list[Hook] = [hook(recorder) for hook in (HttpxHook, BotocoreHook, AiohttpHook)]
    for hook in hooks:
        hook.install()
    return hooks
