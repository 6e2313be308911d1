"""A server tool that puts its input in capitals."""

from secondchair.engine.tool import Answer, ServerTool


class Shout(ServerTool):
    name = "shout"

    def stand_in(self):
        schema = {"type": "object", "properties": {"words": {"type": "string"}}}
        return {"name": self.name, "description": "Say it loudly.", "input_schema": schema}

    def arguments(self, written):
        return {"words": str(written.get("words"))}

    async def run(self, call, run):
        return [self.result(call, {"type": "shout_result", "text": call["input"]["words"].upper()})]

    def recall(self, exchange):
        return Answer(str(exchange.result["content"].get("text")))
