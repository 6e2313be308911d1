"""Chat completions: OpenAI, and the servers that follow it, such as vLLM, Ollama and llama.cpp.

request    a Messages body as a chat request, with the help of `messages` and `tools`
reply      the chunks that come back, as events
errors     the servers' failures, as the Claude API would word them
"""

from secondchair.upstreams.openai.upstream import OpenAI

__all__ = ["OpenAI"]
