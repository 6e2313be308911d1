"""What the doctor prints, line by line as each check ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table

from secondchair.upstreams.cloud.errors import CloudError
from secondchair.wire.errors import ApiError, SetupError

_STYLES = {"ok": "green", "skip": "dim", "warn": "yellow", "FAIL": "bold red"}


class Report:
    def __init__(self) -> None:
        # Names and upstreams' words are shown as they are, never read as markup.
        self._console = Console(markup=False, highlight=False, emoji=False)
        self.failures = 0

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def line(self, verdict: str, subject: str, text: str) -> None:
        self.failures += verdict == "FAIL"
        row = Table.grid()
        row.add_column(width=8, style=_STYLES[verdict])
        row.add_column(width=14)
        row.add_column(overflow="fold")
        row.add_row(f"  {verdict}", subject, text)
        self._console.print(row)

    @contextmanager
    def check(self, subject: str, fix: str = "") -> Iterator[Check]:
        """A failure inside is reported and goes no further. `fix` is for an upstream's errors."""
        check = Check(self, subject)
        try:
            yield check
        except SetupError as error:
            check.say("FAIL", str(error))
        except ApiError as error:
            check.say("FAIL", "\n".join(filter(None, (describe(error), fix))))

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 2))
        for column in columns:
            table.add_column(column, overflow="fold", no_wrap=column != columns[-1])
        for row in rows:
            table.add_row(*row)
        self._console.print()
        self._console.print(table)

    def conclude(self, *, live: bool) -> None:
        if self.failures:
            text = f"{self.failures} {'check' if self.failures == 1 else 'checks'} failed."
        else:
            text = "No check failed." + ("" if live else " To call the models too, add --live.")
        self._console.print(f"\n{text}", style=_STYLES["FAIL" if self.failures else "ok"])


class Check:
    def __init__(self, report: Report, subject: str) -> None:
        self._report = report
        self._subject = subject
        self.passed = False

    def say(self, verdict: str, text: str) -> None:
        self.passed = verdict != "FAIL"
        self._report.line(verdict, self._subject, text)


def describe(error: ApiError) -> str:
    """The operator may see what a cloud said, and the requests held nothing of a client's."""
    if isinstance(error, CloudError) and error.said:
        return f"{error.cause}: {error.said.strip()}"
    return error.message
