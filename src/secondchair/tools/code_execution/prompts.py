"""What the executor reads about its filter runs.

`DESCRIPTION`, `NOT_ENABLED` and what `recall` uses are rebuilt for every request, and so are stored
formats. The notes are written into a result once, so they may quote the limits.
"""

from secondchair.tools.web.prompts import HOW_TO_READ

_PURPOSE = """\
Search and read the web by running Python. You see only what the code prints, so call the \
functions, pick out what the task needs, and print that with its URL, all in one short run."""

_REFERENCE = """\
These globals need no import. Top-level await works.

await web_search({"query": "..."}) returns a JSON string of a list, which may be empty:
  [{"type": "web_search_result", "url": str, "title": str, "page_age": str or null, "content": \
str}]

await web_fetch({"url": "..."}) returns a JSON string of one object, not a list:
  {"type": "web_fetch_result", "url": str, "retrieved_at": str, "content": {"type": "document", \
"title": str or null, "source": {"type": "text", "media_type": "text/plain", "data": str}}}
  "data" is the text of the page or PDF. The URL must be one that the user, a tool result or an \
earlier search or page gave; one that you compose is refused.

A call that fails does not raise. Its JSON is {"type": str, "error_code": str}.

passages(text, query, max_chars=2000) is not async. It returns a list of the passages of text \
that best match query, in document order, max_chars in all; if nothing matches, the opening. It \
matches words, not meanings: write query in the language of the text, with the words that the \
answer would use.

A search:
  import json
  hits = json.loads(await web_search({"query": "heat pump efficiency below freezing"}))
  if "error_code" in hits:
      print(hits)
  else:
      for hit in hits[:5]:
          print(hit["url"], hit["title"])
          print(*passages(hit["content"], "COP below freezing", 600), sep="\\n")
A page:
  page = json.loads(await web_fetch({"url": url}))
  if "error_code" in page:
      print(page)
  else:
      print(*passages(page["content"]["source"]["data"], "COP"), sep="\\n")
Use asyncio.gather to make several calls at once.

Variables survive from run to run, even after an exception, until your reply ends or waits for \
one of the user's tools. Time, memory and output are limited. There are no files, shell, packages \
or other network access.

This is a subset of Python. Modules: json, re, asyncio, math, statistics, collections, itertools, \
functools, datetime, csv, unicodedata, textwrap, html (escape, unescape), urllib.parse. Missing: \
yield, del, method decorators, subclasses of built-in types or exceptions, OrderedDict, exit, dir, \
globals, callable, str.translate, built-in methods as values (for key=str.lower or key=d.get write \
a lambda), asyncio.Semaphore and wait_for. Generator expressions run eagerly. In re: no VERBOSE, \
subn or pos argument, only re.sub takes a function, $ does not match before a final newline, and \
a large count on \\w, such as \\w{0,300}, does not compile."""

DESCRIPTION = f"{_PURPOSE} {HOW_TO_READ}\n\n{_REFERENCE}"

NOT_ENABLED = "\n\nDo not call {name} from code, unless a later message says that you can."

NOTHING_PRINTED = "[The code printed nothing.]"
STDERR = "[stderr]\n{stderr}"
FAILED = {
    "invalid_tool_input": 'Nothing ran. Give a short program as one string in "code".',
    "too_many_requests": "Nothing ran, because every sandbox is in use. Try again.",
    "execution_time_exceeded": (
        "The run took too long and was stopped. Its output and all variables are gone."
    ),
}
FAILED_OTHERWISE = "The sandbox failed ({code}). The run's output and all variables are gone."

NEW_SANDBOX = "Note: this run began in a new sandbox. The variables of earlier runs are gone.\n"
CUT = "Note: the output was cut at {limit} bytes. Print less, with passages() for instance.\n"
STOPPED = "Note: the run was stopped at the {limit}. All variables are gone.\n"
