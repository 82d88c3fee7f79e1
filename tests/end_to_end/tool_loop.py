"""An application with a five-turn tool loop. It prints the counts that its server reported.

Arguments: the client, the server's URL, and "counter" for a system prompt that drifts.
"""

import json
import sys

import cachewhy

cachewhy.instrument()

RULES = "Follow the house rules. " * 20
RESULT = "x" * 300


def build_system(done):
    counter = f"Tasks done: {done} of five\n" if sys.argv[3] == "counter" else ""
    return f"# Role\n{RULES}\n\n# Progress\nWork in order.\n{counter}\n# Style\n{RULES}"


def openai_loop(url):
    import openai

    create = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy").chat.completions.create
    tools = [{"type": "function", "function": {"name": "read", "parameters": {}}}]
    history = [{"role": "user", "content": "Fix the bug."}]
    for turn in range(5):
        system = {"role": "system", "content": build_system(turn)}
        usage = create(model="tiny", tools=tools, messages=[system, *history]).usage
        yield usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens
        call = {"id": f"c{turn}", "type": "function"}
        call["function"] = {"name": "read", "arguments": "{}"}
        history.append({"role": "assistant", "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": RESULT})


def anthropic_loop(url):
    import anthropic

    create = anthropic.Anthropic(base_url=url, api_key="dummy").messages.create
    tools = [{"name": "read", "input_schema": {"type": "object"}}]
    history = [{"role": "user", "content": "Fix the bug."}]
    for turn in range(5):
        system = build_system(turn)
        usage = create(
            model="tiny", max_tokens=8, tools=tools, system=system, messages=history
        ).usage
        yield usage.input_tokens + usage.cache_read_input_tokens, usage.cache_read_input_tokens
        call = {"type": "tool_use", "id": f"c{turn}", "name": "read", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": RESULT}
        history.append({"role": "assistant", "content": [call]})
        history.append({"role": "user", "content": [result]})


loop = {"openai": openai_loop, "anthropic": anthropic_loop}[sys.argv[1]]
print(json.dumps(list(loop(sys.argv[2]))))
