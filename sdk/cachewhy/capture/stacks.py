"""Every HTTP stack that is watched, and the ways to hand work over."""

from cachewhy.capture.aiohttp import AiohttpHook
from cachewhy.capture.botocore import BotocoreHook, SigningHook
from cachewhy.capture.handovers import HandoverHook
from cachewhy.capture.hook import Hook
from cachewhy.capture.httpx import HttpxHook
from cachewhy.capture.observation import Recorder


def install_hooks(recorder: Recorder, *, signing: bool = False) -> list[Hook]:
    kinds = HttpxHook, BotocoreHook, AiohttpHook, HandoverHook, *[SigningHook] * signing
    hooks: list[Hook] = [hook(recorder) for hook in kinds]
    for hook in hooks:
        hook.install()
    return hooks
