import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const job = JSON.parse(process.argv.at(-1));

const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
const callers = job.direct ? { allowedCallers: ["direct"] } : {};
const tools = {
  advisor: anthropic.tools.advisor_20260301({ model: job.advisor }),
  web_search: anthropic.tools.webSearch_20260209(callers),
  web_fetch: anthropic.tools.webFetch_20260209(callers),
  to_feet: tool({
    description: "Convert a length.",
    inputSchema: z.object({ metres: z.number() }),
    execute: ({ metres }) => `${Math.round(metres * 3.281)} feet`,
  }),
};

const messages = [];
const answers = [];
for (const question of job.questions) {
  messages.push({ role: "user", content: question });
  const result = await (job.stream ? streamText : generateText)({
    model: anthropic(job.model),
    maxOutputTokens: 4096,
    maxRetries: 0,
    providerOptions: { anthropic: { thinking: { type: "adaptive" } } },
    stopWhen: stepCountIs(5),
    tools,
    messages,
  });
  answers.push(await result.text);
  messages.push(...(await result.responseMessages));
}
console.log(JSON.stringify(answers));
