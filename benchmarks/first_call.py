"""A new process imports an application's modules, and times the first call that the SDK sees.

python -m benchmarks.first_call ENDPOINT FOLDER
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import httpx2
import openai

import cachewhy
from benchmarks.application import Provider
from benchmarks.wires import Chat
from benchmarks.workload import AGENT, Agent


def main(endpoint: str, folder: str) -> None:
    sys.path.append(folder)
    modules = [import_module(path.stem) for path in sorted(Path(folder).glob("*.py"))]
    request, usage = next(Agent(AGENT).conversation(turns=60, first=30))
    request["messages"][0]["content"] += modules[-1].prompt_0("today")
    provider = Provider()
    provider.chunks = [json.dumps(Chat.response(usage)).encode()]
    http = httpx2.Client(transport=provider)
    client = openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=http)

    def call_seconds() -> float:
        began = time.perf_counter()
        client.chat.completions.create(**request)
        return time.perf_counter() - began

    call_seconds()  # The client's own first call loads its models.
    usual = call_seconds()
    cachewhy.instrument(service="benchmark", endpoint=endpoint)
    began = time.process_time()
    delay = call_seconds() - usual
    cachewhy.flush(60)
    print(json.dumps([delay, time.process_time() - began - usual]))


if __name__ == "__main__":
    main(*sys.argv[1:])
