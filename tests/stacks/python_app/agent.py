"""Knows nothing of cachewhy: it takes its base URL from OPENAI_BASE_URL."""

import openai

RULES = "Follow the house rules. " * 20
STYLE = "Answer in one word. " * 150


def system(done):
    return f"""# Role
{RULES}

# Progress
Tasks done: {done} of 5

# Style
{STYLE}"""


client, history = openai.OpenAI(), []
for turn in range(5):
    history.append({"role": "user", "content": f"Do task {turn}."})
    messages = [{"role": "system", "content": system(turn)}, *history]
    reply = client.chat.completions.create(model="tiny", messages=messages)
    history.append({"role": "assistant", "content": reply.choices[0].message.content})
print("done")
