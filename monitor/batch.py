"""Records in columns: what every source hands to the engine."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]
Reason = Literal[
    "tombstone",
    "oversized",
    "binary",
    "broken_json",
    "not_a_record",
    "too_deep",
    "too_many_fields",
    "not_finite",
    "wrong_type",
    "missing_key",
    "missing_time",
    "late",
    "too_many_keys",
]
REASONS: tuple[Reason, ...] = get_args(Reason)


class Rejection(NamedTuple):
    """A record that was skipped. It is no observation, and leaves its key's events as they were."""

    position: int
    reason: Reason
    detail: str
    origin: str


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of one file or one topic partition.

    A column is named by its dotted path. It is float64 (numbers, NaN where missing),
    two-dimensional float64 (numeric arrays), datetime64[us] in UTC (NaT where missing), or
    object (None where missing, else str, bool or, in a mixed column, a float or a numeric array).
    """

    origin: str  # The file or topic.
    positions: NDArray[np.int64]  # Each record's line or offset.
    columns: dict[str, Column]
    partition: int | None = None  # None for a file.
    message_times: NDArray[np.float64] | None = None  # Epoch seconds, for records without a time field.

    def __len__(self) -> int:
        return len(self.positions)
