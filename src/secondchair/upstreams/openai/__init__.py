"""Chat completions: OpenAI, and the servers that follow it, such as vLLM, Ollama and llama.cpp.

request      a Messages body as a chat request, with the help of `messages` and `tools`
reply        the chunks that come back, as events
dispensable  fields to leave out if the server refuses them
"""

from secondchair.upstreams.openai.upstream import OpenAI

__all__ = ["OpenAI"]
