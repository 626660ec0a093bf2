"""Results go to standard output, and all else to standard error. Users' text stays text in both."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

from monitor.events import count as count
from monitor.events import printable

SHOWN_OF_A_KIND, MOST_NOTES = 3, 20


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def show_json(line: bytes) -> None:
    if sys.stdout.isatty():  # As text, it passes above the progress bar.
        print(line.decode())
    else:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()


def show_table(columns: dict[str, Sequence[str]]) -> None:
    """One line to a row however long it is, so that the table can be searched and cut."""
    from rich.cells import cell_len

    cells = [[name, *map(printable, values)] for name, values in columns.items() if any(values)]
    widths = [max(map(cell_len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        show(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
            ).rstrip()
        )


class Remarks:
    """Says the first few problems of each kind as they come, and at the end how many there were."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._firsts: dict[str, str] = {}
        self._notes: dict[str, None] = {}

    def problem(self, kind: str, place: str, detail: str) -> None:
        self._counts[kind] += 1
        self._firsts.setdefault(kind, f"{place}: {detail}")
        if self._counts[kind] <= SHOWN_OF_A_KIND:
            say(f"Warning: {place}: {kind}: {detail}")

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < MOST_NOTES:
            self._notes[text] = None
            say(f"Note: {text}" + " (further notes are left out)" * (len(self._notes) == MOST_NOTES))

    def totals(self) -> list[str]:
        return [
            f"{count(n, 'row')} {kind}; the first is {self._firsts[kind]}" for kind, n in self._counts.items()
        ]

    def everything(self) -> list[str]:
        return [printable(text) for text in (*self.totals(), *self._notes)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for total, number in zip(self.totals(), self._counts.values(), strict=True):
            if number > SHOWN_OF_A_KIND:
                say(f"Warning: {total}")


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar, on a terminal only. Gives the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


@cache
def announce_compiling() -> None:
    """Explain the wait, if the detectors turn out not to be in numba's cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                say("Compiling the detectors for this machine. This happens once, and takes a while.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
