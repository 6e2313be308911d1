"""Whether a text could hold anything of Claude's. Most files go no further than this."""

import codecs
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hyperscan import Database

UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

WORDS = b"""claude nthropic max_tokens messages.create messages.stream messages.parse
    messages.tool messages.count messages.thread messages.batches web_search web_fetch
    code_execution "advisor" 'advisor' allowed_callers _toolset tool_search tool_use multiagent
    custom_id beta.files beta.skills beta.sessions beta.environments beta.memory
    beta.vaults""".split()
_DATED = re.compile(rb"_20[23]\d[01]\d[0-3]\d\b")
# Each word or date holds one of these. Being few and rare, they take half as long to search for.
_CUES = b"""clau nthrop x_tok messages. web_ code_ex dviso allowed_c tool_ _tools multiag custom_i
    beta. _202 _203""".split()
_REACH = max(map(len, WORDS))


def marked(data: bytes) -> bool:
    import hyperscan

    def is_mark(cue: int, start: int, end: int, flags: int, context: object) -> bool:
        around = data[max(end - _REACH, 0) : end + _REACH]
        return any(map(around.__contains__, WORDS)) or bool(_DATED.search(around))

    try:
        _cues().scan(data, is_mark)
    except hyperscan.ScanTerminated:
        return True
    return data.startswith(UTF_16)


@cache
def _cues() -> Database:
    """Hyperscan looks for them all in one pass, many times faster than `re`."""
    import hyperscan

    cues = hyperscan.Database()
    cues.compile(_CUES, literal=True)
    return cues
