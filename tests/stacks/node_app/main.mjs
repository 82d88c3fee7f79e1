// Knows nothing of cachewhy: it takes its base URL from OPENAI_BASE_URL.
import OpenAI from "openai";

function buildSystem(customer, done) {
  return `# Role
${"Follow the house rules. ".repeat(20)}

# Progress
Tasks done: ${done} of 5

# Notes for ${customer}
${"Answer in one word. ".repeat(150)}`;
}

const client = new OpenAI();
const history = [];
const counts = [];
for (let turn = 0; turn < 5; turn++) {
  history.push({ role: "user", content: `Do task ${turn}.` });
  const stream = await client.chat.completions.create({
    model: "tiny",
    messages: [{ role: "system", content: buildSystem(process.argv[2], turn) }, ...history],
    stream: true,
    stream_options: { include_usage: true },
  });
  let content = "";
  for await (const { choices, usage } of stream) {
    content += choices[0]?.delta.content ?? "";
    if (usage) counts.push([usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens]);
  }
  history.push({ role: "assistant", content });
}
console.log(JSON.stringify(counts));
