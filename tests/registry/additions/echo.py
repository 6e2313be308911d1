"""An upstream that repeats the last message. It has a setting of its own."""

from secondchair.config.upstreams import UpstreamSettings
from secondchair.upstreams.base import Upstream
from secondchair.wire.blocks import text, text_of
from secondchair.wire.fold import unfold


class EchoSettings(UpstreamSettings, frozen=True, kw_only=True):
    prefix: str = ""


class Echo(Upstream):
    def __init__(self, name, settings, catalog):
        self._prefix = settings.prefix

    async def stream(self, call):
        said = text_of(call.body["messages"][-1]["content"])
        yield unfold(
            {
                "id": "msg_echo",
                "type": "message",
                "role": "assistant",
                "model": call.target.model,
                "content": [text(self._prefix + said)],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }
        )
