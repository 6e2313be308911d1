"""Text, JSON and SARIF, each written as the reports arrive."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from msgspec import structs

from secondchair import __version__
from secondchair.catalog import Catalog
from secondchair.lint import judge
from secondchair.lint.checker import Report
from secondchair.policy import finding
from secondchair.wire.codec import Json


def as_text(reports: Iterable[Report]) -> Iterator[str]:
    for each in reports:
        path = f"{each.path}: " if each.path else ""
        code = "; ".join(filter(None, (each.code, each.source)))
        line = f"{each.file}:{each.line}:{each.column}: {each.severity}: {path}{_message(each)}"
        yield _printable(f"{line} [{code}]") + "\n"


def _printable(line: str) -> str:
    """A file's name, or a key in it, could otherwise forge a line or drive the terminal."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c in "\xa0\u3000" else ascii(c)[1:-1] for c in line)


def as_json(reports: Iterable[Report]) -> Iterator[str]:
    yield from _array(map(structs.asdict, reports))
    yield "\n"


def as_sarif(reports: Iterable[Report], catalog: Catalog) -> Iterator[str]:
    """SARIF 2.1.0. The rules come last, when it is known which were used."""
    used: dict[str, None] = {}

    def results() -> Iterator[Json]:
        for report in reports:
            used[report.code] = None
            yield _result(report)

    yield '{"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", '
    yield '"runs": [{"columnKind": "unicodeCodePoints", "results": '
    yield from _array(results())
    titles = {code: feature.title for code, feature in catalog.features.items()}
    titles |= finding.CODES | judge.CODES
    rules = [{"id": code, "shortDescription": {"text": titles.get(code, code)}} for code in used]
    tool = {"driver": {"name": "secondchair", "version": __version__, "rules": rules}}
    run = {"tool": tool, "invocations": [{"executionSuccessful": "broken_file" not in used}]}
    yield f", {json.dumps(run)[1:]}]}}\n"


def _result(report: Report) -> Json:
    file = Path(report.file)
    place = {
        "artifactLocation": {
            "uri": file.as_uri() if file.is_absolute() else quote(os.fsencode(file.as_posix()))
        },
        "region": {"startLine": report.line, "startColumn": report.column},
    }
    return {
        "ruleId": report.code,
        "level": report.severity,
        "message": {"text": _message(report)},
        "locations": [{"physicalLocation": place}],
        "properties": {"path": report.path, "source": report.source},
    }


def _message(report: Report) -> str:
    return f"{report.reason} {report.fix}".strip()


def _array(values: Iterable[Json]) -> Iterator[str]:
    opening = "["
    for value in values:
        yield f"{opening}\n  {json.dumps(value)}"
        opening = ","
    yield "[]" if opening == "[" else "\n]"
