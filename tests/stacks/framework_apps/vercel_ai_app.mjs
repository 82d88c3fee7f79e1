import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText } from "ai";

const { SETUP, CONVERSATIONS, TURNS, CACHEWHY_RELEASE } = process.env;
const lines = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join("\n");
const SYSTEM = lines(200, (n) => `Never refund parcel ${n * 7} without its label.`);

async function answer(conversationId, history) {
  const request = {
    model: SETUP === "unmarked" ? anthropic("claude-sonnet-4-6") : openai.chat("gpt-4.1"),
    system: SYSTEM,
    messages: SETUP === "window" ? history.slice(-13) : history,
  };
  // ADVICE
  return (await generateText(request)).text;
}

for (let number = 0; number < CONVERSATIONS; number++) {
  const id = `chat-${CACHEWHY_RELEASE}-${number}`;
  const history = [];
  for (let turn = 0; turn < TURNS; turn++) {
    const details = lines(8, (n) => `In ${id}, parcel ${turn}${n} is late at the depot.`);
    history.push({ role: "user", content: `Question ${turn}: ${details}` });
    history.push({ role: "assistant", content: await answer(id, history) });
  }
}
