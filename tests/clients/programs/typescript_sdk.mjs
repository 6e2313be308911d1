import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { z } from "zod";

const job = JSON.parse(process.argv.at(-1));

const toFeet = betaZodTool({
  name: "to_feet",
  description: "Convert a length.",
  inputSchema: z.object({ metres: z.number() }),
  run: ({ metres }) => `${Math.round(metres * 3.281)} feet`,
});

const client = new Anthropic({ maxRetries: 0 });
const answers = [];
let messages = [];
for (const question of job.questions) {
  const runner = client.beta.messages.toolRunner({
    model: job.model,
    max_tokens: 4096,
    thinking: { type: "adaptive" },
    betas: ["advisor-tool-2026-03-01"],
    tools: [...job.tools, toFeet],
    messages: [...messages, { role: "user", content: question }],
    stream: job.stream,
  });
  const reply = await runner.runUntilDone();
  messages = runner.params.messages;
  answers.push(reply.content.map((block) => block.text ?? "").join(""));
}
console.log(JSON.stringify(answers));
