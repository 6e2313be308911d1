"""The parts of a streamed chunk that the gateway reads. Servers send null for any of them."""

from typing import Any

from msgspec import Struct

from secondchair.wire.codec import Json


class Function(Struct, frozen=True, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class Fragment(Struct, gc=False):
    """A piece of a tool call."""

    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Delta(Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    """vLLM's and Ollama's name."""
    reasoning_content: str | None = None
    """llama.cpp's name."""
    refusal: str | None = None
    tool_calls: list[Fragment] | None = None


class Choice(Struct, gc=False):
    delta: Delta | None = None
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    """From vLLM: the stop sequence that matched."""


class PromptDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class CompletionDetails(Struct, gc=False):
    reasoning_tokens: int | None = None


class Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None
    completion_tokens_details: CompletionDetails | None = None

    def counts(self) -> Json:
        """By Anthropic's names, where `input_tokens` leaves out what the cache took part in."""
        details = self.prompt_tokens_details or PromptDetails()
        read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
        counts: Json = {
            "input_tokens": max((self.prompt_tokens or 0) - read - written, 0),
            "output_tokens": self.completion_tokens or 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
        if (output := self.completion_tokens_details) and output.reasoning_tokens:
            counts["output_tokens_details"] = {"thinking_tokens": output.reasoning_tokens}
        return counts


class Chunk(Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
