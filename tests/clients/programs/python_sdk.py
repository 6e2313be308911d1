import json
import sys

import anthropic

job = json.loads(sys.argv[1])


@anthropic.beta_tool
def to_feet(metres: int) -> str:
    """Convert a length."""
    return f"{round(metres * 3.281)} feet"


client, messages, answers = anthropic.Anthropic(max_retries=0), [], []
for question in job["questions"]:
    messages.append({"role": "user", "content": question})
    runner = client.beta.messages.tool_runner(
        model=job["model"],
        max_tokens=4096,
        thinking={"type": "adaptive"},
        betas=["advisor-tool-2026-03-01"],
        tools=[*job["tools"], to_feet],
        messages=list(messages),
        stream=job["stream"],
    )
    for step in runner:
        reply = step.get_final_message() if job["stream"] else step
        messages.append({"role": "assistant", "content": reply.content})
        if results := runner.generate_tool_call_response():
            messages.append(results)
    answers.append("".join(block.text for block in reply.content if block.type == "text"))
print(json.dumps(answers))
