"""The two ways in which a command fails. The message is for the user: it names the cause and the place."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class InputError(Exception):
    """Bad usage, config or file. Exit status 2."""


class RunError(Exception):
    """A failure while running. Exit status 1."""


def suggest(name: str, names: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest of `names`, if there are any."""
    folded = {known.casefold(): known for known in names}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0)
    return f"; the nearest is {folded[nearest[0]]!r}" if nearest else ""


@dataclass(frozen=True)
class Obstacle:
    """Why a key could not be tested. Keys with one `cause` are reported together."""

    cause: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


NO_FIELD = Obstacle("it has no field that could be tested")
