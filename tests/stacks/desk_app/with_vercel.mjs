// An application on Vercel's AI SDK that takes one step for each line of its input.
import { createInterface } from "node:readline";
import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema } from "ai";

const schema = { type: "object", properties: { ticket: { type: "string" } }, required: ["ticket"] };
const tools = { work: { description: "Work on a ticket.", inputSchema: jsonSchema(schema) } };

function restored({ role, content, tool_calls, tool_call_id }) {
  if (role === "tool") {
    const output = { type: "text", value: content };
    return { role, content: [{ type: "tool-result", toolCallId: tool_call_id, toolName: "work", output }] };
  }
  const calls = tool_calls?.map((call) => ({
    type: "tool-call", toolCallId: call.id, toolName: "work", input: JSON.parse(call.function.arguments),
  }));
  return { role, content: calls ?? content };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { desk, history } = JSON.parse(line);
  const system = `${desk.handbook}

## Open tickets
${desk.tickets}

## On call
${desk.on_call}

Current time: ${desk.time}`;
  const { usage } = await generateText({ model: openai.chat("tiny"), system, tools, messages: history.map(restored) });
  console.log(usage.inputTokens, usage.inputTokenDetails.cacheReadTokens);
}
