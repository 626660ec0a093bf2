"""What the caller may say about files, and what the reader says back."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from monitor.batch import Rejection


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Dialect:
    """How a table is written. What is None is worked out from the table."""

    separator: str | None = None
    header_line: int | None = None  # 0 if there is no header.
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Listener:
    """Is told of the bytes read, and of what the user should know."""

    advance: Callable[[int], None] = _ignore
    problem: Callable[[str, str, str], None] = _ignore  # Its kind, its place and the detail.
    note: Callable[[str], None] = _ignore
    skipped: Counter[str] = field(default_factory=Counter)  # Rows, by the kind of their problem.

    def skip(self, cause: str, place: str, detail: str) -> None:
        self.skipped[kind := f"skipped ({cause})"] += 1
        self.problem(kind, place, detail)

    def rejected(self, rejections: Iterable[Rejection], unit: str = "line") -> None:
        for position, reason, detail, origin, *_ in rejections:
            self.skip(reason, f"{origin}, {unit} {position}", detail)
