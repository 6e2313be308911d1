import json
import sys

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool

job = json.loads(sys.argv[1])


@tool
def to_feet(metres: int) -> str:
    """Convert a length."""
    return f"{round(metres * 3.281)} feet"


chat = ChatAnthropic(
    model=job["model"],
    max_tokens=4096,
    thinking={"type": "adaptive"},
    max_retries=0,
    streaming=job["stream"],
).bind_tools([*job["tools"], to_feet])

messages, answers = [], []
for question in job["questions"]:
    messages.append(HumanMessage(question))
    while (reply := chat.invoke(messages)).tool_calls:
        messages += [reply, *map(to_feet.invoke, reply.tool_calls)]
    messages.append(reply)
    answers.append(reply.text)
print(json.dumps(answers))
