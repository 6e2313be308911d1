"""The table in docs/retention.md comes from the catalog.

To write it again: python -m tests.catalog.test_retention_page
"""

from secondchair.catalog import load_catalog
from tests.harness import ROOT

PAGE = ROOT / "docs" / "retention.md"
START, END = "<!-- generated from the catalog -->\n", "<!-- end -->\n"


def generated():
    catalog = load_catalog()
    features = catalog.features.values()
    sources = list(dict.fromkeys(each.source for each in features))
    lines = ["| Feature | Code | ZDR | HIPAA | The server keeps | Source |", "|---" * 6 + "|"]
    for each in features:
        code = f"`{each.id}`{' (removable)' * each.removable}"
        cells = each.title, code, each.zdr, each.hipaa, each.keeps, sources.index(each.source) + 1
        lines.append(f"| {' | '.join(map(str, cells))} |")
    lines += ["", *(f"{number}. {catalog.cite(name)}" for number, name in enumerate(sources, 1))]
    models = ", ".join(f"`{each.id}`" for each in catalog.models.values() if each.needs_retention)
    return "\n".join([*lines, "", f"These models need 30-day retention: {models}.\n"])


def current_page():
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    return before + START + generated() + END + rest.partition(END)[2]


def test_the_retention_page_shows_todays_catalog():
    assert PAGE.read_text(encoding="utf-8") == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
