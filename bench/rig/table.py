"""The printed result: a Markdown table that also reads well in a terminal."""


def duration(seconds):
    if abs(seconds) < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def megabytes(size):
    return f"{size / 1e6:.0f} MB"


def verdict(target, met):
    return f"{target}: {'met' if met else 'MISSED'}"


def print_table(rows):
    """`rows` are dicts from a column's heading to its text. A row may lack a column."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths, strict=True)), "|")
