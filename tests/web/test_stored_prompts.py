"""What the executor reads stands in later prompts, where a change voids thinking and caches."""

import hashlib
from typing import get_args

import pytest

from secondchair.tools.code_execution import prompts as code
from secondchair.tools.web import prompts as web
from secondchair.web.errors import ErrorCode
from secondchair.wire.codec import encode

STORED = {
    "web results": [
        web.heading("Title", "URL", "Date"),
        web.NO_RESULTS,
        web.PDF_UNREADABLE,
        [web.error(name) for name in sorted(get_args(ErrorCode))],
    ],
    "code results": [code.NOTHING_PRINTED, code.STDERR, code.FAILED, code.FAILED_OTHERWISE],
}


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("web results", "f3c43b9ae5ff"),
        ("code results", "4ceee651d5da"),
    ],
)
def test_a_stored_prompt_is_unchanged(name, digest):
    assert hashlib.sha256(encode(STORED[name])).hexdigest()[:12] == digest
