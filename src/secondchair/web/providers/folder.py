"""The operator's own documents, from the index that `secondchair index` keeps."""

import asyncio
from datetime import UTC, datetime

from tantivy import Document, Index, Occur, Searcher
from tantivy import Query as Match
from yarl import URL

from secondchair.config.root import Config
from secondchair.web import index
from secondchair.web.domains import Domains, Rule, host_of
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Page
from secondchair.web.providers.base import Hit, Provider, Query

PASSAGES_PER_HIT = 3
_BATCH = 50


class Folder(Provider):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._directory = index.location(config)
        self._base = index.base_url(config)
        self._root = URL(self._base)
        self._opened: tuple[tuple[int, int], Searcher] | None = None

    async def search(self, query: Query) -> list[Hit]:
        return await asyncio.to_thread(self._search, query)

    def holds(self, url: URL) -> bool:
        return url.origin() == self._root.origin() and url.path.startswith(self._root.path)

    async def read(self, url: URL) -> Page | None:
        file = url.path.removeprefix(self._root.path)
        page = await asyncio.to_thread(lambda: _whole(self._searcher(), file))
        if page is None and self.settings.base_url is None:
            raise WebError("url_not_accessible", "the folder's index has no such document")
        return page

    async def check(self) -> str:
        files = Match.regex_query(index.SCHEMA, "whole", "(?s).*")
        count = self._searcher().search(files, 1).count  # type: ignore[attr-defined]
        return f"the folder's index holds {count} documents"

    def _searcher(self) -> Searcher:
        """On the latest commit. Each one replaces meta.json."""
        try:
            stat = (self._directory / "meta.json").stat()
            commit = stat.st_ino, stat.st_mtime_ns
            if self._opened is None or self._opened[0] != commit:
                self._opened = commit, Index.open(str(self._directory)).searcher()
        except OSError, ValueError:
            cause = "the folder has no index that can be read; run `secondchair index`"
            raise WebError("unavailable", cause) from None
        return self._opened[1]

    def _search(self, query: Query) -> list[Hit]:
        searcher, wanted = self._searcher(), self.settings.max_results
        stems = dict.fromkeys(index.STEMS.analyze(index.searchable(query.text)))
        words = _any([Match.term_query(index.SCHEMA, "terms", stem, "freq") for stem in stems])
        limits = self._limits(query.domains)
        files: dict[str, list[Document]] = {}
        while len(files) < wanted:
            # One long document can fill a whole batch, so the next leaves out those that are known.
            known = [(Occur.MustNot, Match.term_set_query(index.SCHEMA, "file", list(files)))]
            clauses = [*limits, *known] if files else limits
            match = Match.boolean_query([(Occur.Must, words), *clauses]) if clauses else words
            found = searcher.search(match, _BATCH, count=False).hits
            for _, place in found:
                passage = searcher.doc(place)
                files.setdefault(passage["file"][0], []).append(passage)
                if len(files) == wanted:
                    break
            if len(found) < _BATCH:
                break
        return [self._hit(searcher, each, query.whole_pages) for each in files.values()]

    def _limits(self, domains: Domains) -> list[tuple[Occur, Match]]:
        """The domain lists as part of the search, so that a narrow one still finds its best."""

        def covered(rules: tuple[Rule, ...]) -> Match:
            ours = [rule for rule in rules if Rule(rule.host).covers(host_of(self._root), "")]
            routes = [Match.regex_query(index.SCHEMA, "route", _pattern(rule)) for rule in ours]
            return Match.const_score_query(_any(routes), 0)

        lists = (Occur.Must, domains.allowed), (Occur.MustNot, domains.blocked)
        return [(occur, covered(rules)) for occur, rules in lists if rules]

    def _hit(self, searcher: Searcher, passages: list[Document], whole: bool) -> Hit:
        first, best = passages[0], passages[:PASSAGES_PER_HIT]
        best.sort(key=lambda passage: passage["start"][0])
        page = _whole(searcher, first["file"][0]) if whole else None
        return Hit(
            url=str(index.address(self._base, first["file"][0])),
            title=first["title"][0].decode(),
            snippet="\n\n".join(passage["text"][0].decode().strip() for passage in best),
            age=datetime.fromtimestamp(first["modified"][0], UTC).date().isoformat(),
            page=page.text if page else "",
        )


def _whole(searcher: Searcher, file: str) -> Page | None:
    found = searcher.search(Match.term_query(index.SCHEMA, "whole", file, "basic"), 1).hits
    if not found:
        return None
    document = searcher.doc(found[0][1])
    return Page(document["title"][0].decode(), document["text"][0].decode())


def _any(matches: list[Match]) -> Match:
    return Match.boolean_query([(Occur.Should, match) for match in matches])


def _pattern(rule: Rule) -> str:
    return "".join(".*" if char == "*" else f"\\x{{{ord(char):x}}}" for char in rule.path + "*")
