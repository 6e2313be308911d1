"""What the model reads of a thread's transcript. The transcript itself only ever grows."""

from collections.abc import Callable
from itertools import groupby, pairwise
from operator import itemgetter

from secondchair.agents.state import Thread, Transcript
from secondchair.wire.blocks import RESULT_TYPES, THINKING, Block, text, without_thinking
from secondchair.wire.codec import Json, encode

CACHED = {"type": "ephemeral"}

# These are part of prompts, and so stored formats.
_NO_MEDIA = text("[An image or document was here, which the model's platform would not take.]")
_TOO_LONG = text("[Something was here that is too long for the model's context.]")
_BEFORE_SUMMARY = text(
    "[This conversation outgrew your context, and its earlier part has been taken out. Give your"
    " summary of that part.]"
)
_AFTER_SUMMARY = text("[The conversation goes on from where the summary ends.]")

_SHORT_BYTES = 1000


def messages(transcript: Transcript, thread: Thread, ending: Json | None = None) -> list[Json]:
    """The messages that a Messages client would hold, with a cache breakpoint at the end."""
    entries = []
    if thread.summary:
        # As the model's own words. In a user message, its URLs would count as fit to fetch.
        entries += [
            {"role": "user", "content": [_BEFORE_SUMMARY]},
            {"role": "assistant", "content": [text(thread.summary)]},
            {"role": "user", "content": [_AFTER_SUMMARY]},
        ]
    for position, entry in visible(transcript, thread).items():
        entries += without_thinking([entry]) if position < thread.thinks_from else [entry]
    joined: list[Json] = [
        {"role": role, "content": [block for entry in group for block in entry["content"]]}
        for role, group in groupby([*entries, ending] if ending else entries, itemgetter("role"))
    ]
    last = joined[-1]["content"]
    if last[-1]["type"] not in THINKING and not ending:
        last[-1] = {**last[-1], "cache_control": CACHED}
    return joined


def visible(transcript: Transcript, thread: Thread) -> Transcript:
    """The entries, less what has had to be left out of them."""
    shown = dict(transcript)
    for positions, edit in (
        (range(thread.start, max(thread.unlinked, default=0)), _without_links),
        (thread.rejected, without_media),
        (thread.too_long, shortened),
    ):
        for at in filter(shown.__contains__, positions):
            shown[at] = edit(shown[at])
    if thread.summary or thread.too_long:
        # An upstream refuses a citation whose source it is no longer sent.
        return {at: _each_block(_uncited, entry) for at, entry in shown.items()}
    return shown


def unread_media(transcript: Transcript, thread: Thread) -> list[int]:
    """The entries with images or documents that the model has yet to answer."""
    unread = (each for each in visible(transcript, thread).items() if each[0] >= thread.read)
    return [position for position, entry in unread if without_media(entry) != entry]


def has_earlier_links(transcript: Transcript, thread: Thread) -> bool:
    """Whether the model has answered an image or document that is given by its URL."""
    entries = visible(transcript, thread)
    return any(_without_links(entries[at]) != entries[at] for at in entries if at < thread.read)


def without_media(entry: Json) -> Json:
    return _each_block(_without_media, entry)


def shortened(entry: Json) -> Json:
    """Without its longest inputs and tool results, or without all of them if none is long.

    Those of about the same length go together, so that a few tries are enough for any number.
    """
    blocks = entry["content"]
    stubs = [_stub(block, entry["role"]) for block in blocks]
    saved = [len(encode(a)) - len(encode(b)) for a, b in zip(blocks, stubs, strict=True)]
    if (most := max(saved)) > _SHORT_BYTES:
        choices = zip(blocks, stubs, saved, strict=True)
        stubs = [stub if 2 * size > most else block for block, stub, size in choices]
    neighbours = pairwise([None, *stubs])
    return {**entry, "content": [b for a, b in neighbours if not (a is b is _TOO_LONG)]}


def _stub(block: Block, role: str) -> Block:
    """What stands for a block that is too long. What the model wrote stays."""
    if block["type"] in RESULT_TYPES:
        return _as_failed(block)
    if block["type"] == "tool_result":
        return {**block, "content": [_TOO_LONG]}
    return _TOO_LONG if role == "user" else block


def _each_block(edit: Callable[[Block], Block], holder: Json) -> Json:
    return {**holder, "content": [edit(block) for block in holder["content"]]}


def _without_media(block: Block) -> Block:
    match block:
        case {"type": "image" | "document"}:
            return _NO_MEDIA
        case {"type": "tool_result", "content": list()}:
            return _each_block(_without_media, block)
        case {"content": {"type": "web_fetch_result", "content": {"source": {"type": "base64"}}}}:
            return _as_failed(block)
    return block


def _without_links(holder: Json) -> Json:
    def edit(block: Block) -> Block:
        match block:
            case {"source": {"type": "url"}}:
                return _NO_MEDIA
            case {"type": "tool_result", "content": list()}:
                return _without_links(block)
        return block

    return _each_block(edit, holder)


def _uncited(block: Block) -> Block:
    return text(block["text"]) if block["type"] == "text" and "citations" in block else block


def _as_failed(result: Block) -> Block:
    """A server tool's result has room for an error code only."""
    return {**result, "content": {"type": f"{result['type']}_error", "error_code": "unavailable"}}
