"""How much of the input a verdict speaks for."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from monitor.cli.results import listed
from monitor.cli.terminal import count
from monitor.errors import Obstacle

# A gate does not pass if more than this share of the rows, or of the keys, went untested.
UNTESTED_ROWS, UNTESTED_KEYS = 0.1, 0.5


@dataclass(frozen=True)
class Coverage:
    tested: list[int]  # The observations of each key that was tested.
    untested: Mapping[str, tuple[int, Obstacle]]  # Each other key's observations, and the cause.
    skipped: Counter[str]  # Rows, by what the reader said of them.
    records_per_observation: float = 1.0

    def gaps(self) -> list[str]:
        """A clause for each cause."""
        by_cause: dict[str, list[str]] = defaultdict(list)
        for key, (_, why) in sorted(self.untested.items(), key=lambda item: -item[1][0]):
            by_cause[why.cause].append(key)
        return [
            f"{count(len(keys), 'key')} not tested: {listed(keys, 5)} ({self.untested[keys[0]][1]})"
            for keys in by_cause.values()
        ] + [f"{count(rows, 'row')} {how}" for how, rows in self.skipped.most_common()]

    def shortfall(self) -> str | None:
        """Why a gate cannot pass, if it cannot."""
        missed = sum(rows for rows, _ in self.untested.values())
        missed += round(self.skipped.total() / self.records_per_observation)
        keys = len(self.untested) / max(len(self.untested) + len(self.tested), 1)
        if (rows := missed / max(missed + sum(self.tested), 1)) > UNTESTED_ROWS:
            return f"{rows:.0%} of the rows went untested"
        return f"{keys:.0%} of the keys went untested" if keys > UNTESTED_KEYS else None
