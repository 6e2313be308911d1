"""Making room in a conversation that has outgrown its model's context.

Only the upstream knows what fits, so nothing happens until it refuses. Then the executor summarises
the older half, and the step is taken again. A half that is itself refused is halved in turn. When
only unanswered input is left, one that makes up most of it is left out, and many smaller ones are
summarised in the same way. Each move shortens the prompt for good, so the tries come to an end.
"""

from itertools import accumulate

from msgspec import Struct

from secondchair.agents import conversation
from secondchair.agents.state import Thread, Transcript
from secondchair.wire.blocks import text
from secondchair.wire.codec import Json, encode
from secondchair.wire.errors import TOO_LONG, ApiError

_ASK = (
    "[This is from the system, not the user.] Your context is full, so the conversation above is"
    " about to be replaced by your summary of it. Later messages, which you cannot see here, will"
    " follow the summary unchanged. Write it now, in at most {words} words, and call no tool. Keep"
    " what you would need to carry on: what was asked and under what constraints, what has been"
    " decided and done, what is still open, and exact names, ids and figures. Include what any"
    " earlier summary said. Say where a claim came from if it was a tool or a page."
)
_FEWEST_WORDS, _MOST_WORDS = 150, 2000
# A summary is then about a sixth of what it replaces.
_BYTES_PER_WORD = 40
# With room for thinking, and for languages that take more tokens than English.
_TOKENS_PER_WORD = 4


class Remedy(Struct):
    """At most one of these is set. With neither, there is nothing more to try."""

    summarise_before: int = 0
    shorten: int | None = None


def is_overflow(error: ApiError, transcript: Transcript, thread: Thread) -> bool:
    """Too many tokens, or too many bytes unless new images and documents are most of them."""
    if error.status != 413:
        return error.status == 400 and TOO_LONG in error.message
    sizes = _sizes(conversation.visible(transcript, thread))
    media = sum(sizes[position] for position in conversation.unread_media(transcript, thread))
    return 2 * media <= sum(sizes.values())


def remedy(refused: Transcript, thread: Thread) -> Remedy:
    """What to try after the upstream has refused a prompt made of these entries."""
    entries = conversation.visible(refused, thread)
    sizes = _sizes(entries)
    half = sum(sizes.values()) / 2
    saved = {at: sizes[at] - len(encode(conversation.shortened(entries[at]))) for at in entries}
    longest = max(saved, key=saved.__getitem__)
    boundaries = _boundaries(entries)
    cuts = [position for position in boundaries if position <= thread.read]
    # What the model has yet to answer is summarised last, and only if no one input is to blame.
    if not cuts and saved[longest] < half:
        cuts = boundaries
    if cuts:
        before = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        return Remedy(summarise_before=next((cut for cut in cuts if before[cut] >= half), cuts[-1]))
    return Remedy(shorten=longest if saved[longest] > 0 else None)


def asking_for_summary(older: Transcript, thread: Thread, max_tokens: int) -> list[Json]:
    size = len(thread.summary.encode()) + len(encode(list(older.values())))
    words = min(max(size // _BYTES_PER_WORD, _FEWEST_WORDS), _MOST_WORDS)
    words = min(words, max_tokens // _TOKENS_PER_WORD)
    request = {"role": "user", "content": [text(_ASK.format(words=words))]}
    return conversation.messages(older, thread, ending=request)


def _sizes(entries: Transcript) -> dict[int, int]:
    return {position: len(encode(entry)) for position, entry in entries.items()}


def _boundaries(entries: Transcript) -> list[int]:
    """The positions after the first at which a cut would part no result from its call."""
    found: list[int] = []
    called_at: dict[str, int] = {}
    for position, entry in entries.items():
        found.append(position)
        for block in entry["content"]:
            if "id" in block:
                called_at[block["id"]] = position
            while found[-1] > called_at.get(block.get("tool_use_id"), position):
                found.pop()
    return found[1:]
