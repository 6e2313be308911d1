import asyncio
import json
import sys

from pydantic_ai import Agent
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import AdvisorTool, WebFetchTool, WebSearchTool

job = json.loads(sys.argv[1])


def to_feet(metres: int) -> str:
    """Convert a length."""
    return f"{round(metres * 3.281)} feet"


async def drain(context, events):
    async for _ in events:
        pass


async def main():
    settings = {"max_tokens": 4096, "anthropic_thinking": {"type": "adaptive"}}
    if job["direct"]:
        settings["anthropic_web_tools_allowed_callers"] = ["direct"]
    native = [AdvisorTool(model=job["advisor"]), WebSearchTool(), WebFetchTool()]
    agent = Agent(
        f"anthropic:{job['model']}",
        model_settings=settings,
        tools=[to_feet],
        capabilities=[NativeTool(tool) for tool in native],
    )
    history, answers, handler = [], [], drain if job["stream"] else None
    for question in job["questions"]:
        run = await agent.run(question, message_history=history, event_stream_handler=handler)
        history = run.all_messages()
        answers.append(run.output)
    print(json.dumps(answers))


asyncio.run(main())
