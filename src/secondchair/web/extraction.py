"""The parser process: bytes from strangers in, text out, all through pipes.

Native parsers can crash or hang, and PDFium is not thread-safe, so none runs in the gateway.
Each is imported by the first job that needs it.
"""

import re
import signal
import sys
from contextlib import suppress
from html import escape

import msgspec

from secondchair.web.jobs import (
    HTML,
    LENGTH,
    MAX_TITLE,
    PDF,
    XHTML,
    AskRobots,
    Extract,
    Failed,
    Job,
    Text,
    media_type,
)

MAX_MEMORY = 2 * 1024**3

_PDF_HEADER = b"%PDF-"
# A download script often prints a blank line or a byte order mark before the file.
_PDF_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + _PDF_HEADER)
_NOT_TEXT = Failed("unsupported_content_type", "the content is not text, HTML or PDF")
# The converter gives the title only together with a block of every <meta> tag.
_FRONT_MATTER = re.compile(r"\A---\n(?:[^\n]+\n)+?---(?:\n|\Z)")
# The text is searched and quoted, never rendered, so `p \< 0.05` must read as it does on the page.
# Code has no escapes, and is matched only to be passed over.
_ESCAPE = re.compile(r"`(?P<fence>`*+).*?`(?P=fence)|\\(?P<mark>[\\`<&\[\]#])", re.DOTALL)
# XML that an HTML parser misreads: it drops CDATA, and takes all that follows <title/> as its text.
# <br/> stays, since </br> is read as a second break.
_XML_ONLY = re.compile(
    r"<!\[CDATA\[(?P<text>.*?)(?:\]\]>|\Z)"
    r"|(?P<start><(?!br\b)(?P<name>\w+)(?:\s[^<>]*)?)/>",
    re.DOTALL,
)


def extract(job: Extract) -> Text | Failed:
    kind = media_type(job.content_type)
    if kind == PDF or _PDF_OPENING.match(job.data):
        return _read_pdf(job.data)
    from w3lib.encoding import html_encoding, to_unicode

    # Outside markup, a <meta charset> is somebody's example and must not be taken at its word.
    is_markup = not kind or kind in HTML or kind.endswith("xml")
    sample = job.data if is_markup else job.data.replace(b"<", b" ")
    encoding = html_encoding(job.content_type, sample, url=job.url)
    text = to_unicode(job.data, encoding).removeprefix("\ufeff")
    # A stray NUL is forgiven in what is labelled as text.
    if text.count("\0", 0, 1024) > (16 if kind.startswith("text/") else 0):
        return _NOT_TEXT
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if kind == XHTML:
        text = _XML_ONLY.sub(_as_html, text)
    if kind in HTML or (not kind and text.lstrip().startswith("<")):
        return _read_html(text, job.url)
    return Text(text)


def _as_html(found: re.Match[str]) -> str:
    return f"{found['start']}></{found['name']}>" if found["name"] else escape(found["text"])


def _read_html(html: str, url: str) -> Text | Failed:
    from html_to_markdown import ConversionOptions, InvalidInputError, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        # Some sites wrap the whole page in a form.
        preprocessing=PreprocessingOptions(remove_forms=False),
        exclude_selectors=["nav", "footer", "svg"],
        hidden_content="reachable",
        inline_data_media="alt_text_only",
        compact_tables=True,
        sup_symbol="^",  # or 10<sup>3</sup> would read as 103
    )
    try:
        result = convert(html, options)
    except InvalidInputError:
        return _NOT_TEXT
    title = result.metadata.document.title if result.metadata else None
    # A soft hyphen is not shown, and would hide its word from every search.
    text = _FRONT_MATTER.sub("", result.content or "").replace("\xad", "").strip()
    return Text(_ESCAPE.sub(lambda found: found["mark"] or found[0], text), _tidy(title))


def _read_pdf(data: bytes) -> Text | Failed:
    import pypdfium2  # type: ignore[import-untyped]

    pages, title = [], ""
    try:
        with pypdfium2.PdfDocument(data) as pdf:
            for page in pdf:
                pages.append(page.get_textpage().get_text_bounded())
                page.close()
            with suppress(UnicodeDecodeError):  # as for a title that was cut inside a character
                title = pdf.get_metadata_value("Title")
            encrypted = pypdfium2.raw.FPDF_GetSecurityHandlerRevision(pdf) != -1
    except pypdfium2.PdfiumError:
        return Failed("unsupported_content_type", "the PDF is damaged or needs a password")
    # PDFium ends lines with CRLF, and gives U+0002 for a hyphen that splits a word.
    text = "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "")
    standard = data.startswith(_PDF_HEADER) and not encrypted
    return Text(text.strip(), _tidy(title), len(pages), standard)


def _tidy(title: str | None) -> str:
    return " ".join((title or "").split())[:MAX_TITLE]


def ask_robots(job: AskRobots) -> bool:
    from protego import Protego

    return Protego.parse(job.rules.decode("utf-8-sig", "replace")).can_fetch(job.url, job.agent)


def main(seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        # A core dump would put the page on disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] < 0:
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    # The gateway kills a parser that overruns. The alarm is for when the gateway has died first.
    alarm = getattr(signal, "alarm", lambda _: None)
    while header := sys.stdin.buffer.read(LENGTH.size):
        job = msgspec.msgpack.decode(sys.stdin.buffer.read(*LENGTH.unpack(header)), type=Job)
        alarm(seconds)
        reply = msgspec.msgpack.encode(
            extract(job) if isinstance(job, Extract) else ask_robots(job)
        )
        alarm(0)
        sys.stdout.buffer.write(LENGTH.pack(len(reply)) + reply)
        sys.stdout.buffer.flush()
        del job, reply


if __name__ == "__main__":
    main(int(sys.argv[1]))
