"""The states that a stream has left, to tell when it comes back to one."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.explanation import measured
from detectors.online.diagnosis import Diagnosis, effect_size
from detectors.samples import evenly

KEPT = 4
SAMPLE_ROWS = 48
# A change returns to an earlier state if that state lies at the end of the change's own movement,
# give or take this share of it: three standard errors, within these limits.
RETURN_TOLERANCE = (0.45, 0.65)


@dataclass(slots=True)
class Departures:
    indices: Array  # Of the changes not yet undone.
    samples: Floats  # For each, rows from before it.

    @classmethod
    def none(cls, width: int) -> "Departures":
        return cls(np.empty(0, np.int64), np.empty((0, SAMPLE_ROWS, width)))

    def note(self, index: int, found: Diagnosis) -> int | None:
        """Takes a change, and returns the index of the one that it undoes, if any."""
        for at in reversed(range(len(self.indices))):
            if _returns_to(found, self.samples[at]):
                undone = int(self.indices[at])
                self.forget(undone)
                return undone
        sample = np.resize(evenly(found.before, SAMPLE_ROWS), (1, *self.samples.shape[1:]))
        self.indices = np.append(self.indices, index)[-KEPT:]
        self.samples = np.concatenate([self.samples, sample])[-KEPT:]
        return None

    def forget(self, since: int) -> None:
        still_open = self.indices < since
        self.indices, self.samples = self.indices[still_open], self.samples[still_open]


def _returns_to(found: Diagnosis, earlier: Floats) -> bool:
    moved = [field for field in found.fields if field.after != field.before]
    targets = np.array([measured(earlier, field.column, field.measure, field.partner) for field in moved])
    before, after, shares = np.array([(f.before, f.after, f.share) for f in moved]).reshape(-1, 3).T
    along = np.clip(np.nan_to_num((targets - before) / (after - before)), -1, 3) @ shares
    error = np.sqrt(1 / found.age + 1 / SAMPLE_ROWS) / effect_size(found.fields[:1], found.before)
    return bool(abs(along - shares.sum()) < np.clip(3 * error, *RETURN_TOLERANCE) * shares.sum())
