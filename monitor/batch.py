"""Records in columns: what every source hands to the engine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of one file or one topic partition.

    A column is named by its dotted path. It is float64 (numbers and flags, NaN where missing),
    two-dimensional float64 (numeric arrays), datetime64[us] in UTC (NaT where missing), or
    object (str, None where missing).
    """

    origin: str  # The file or topic.
    positions: NDArray[np.int64]  # Each record's line or offset.
    columns: dict[str, Column]
    partition: int | None = None  # None for a file.
    message_times: NDArray[np.float64] | None = None  # Epoch seconds, for records without a time field.

    def __len__(self) -> int:
        return len(self.positions)
