"""What the online detector returns."""

from dataclasses import dataclass

from detectors.explanation import FieldChange


@dataclass(frozen=True)
class Change:
    """A change that began at observation `change_index` and was noticed at `detected_index`.

    `change_interval` includes both ends. `bound` is γ_n. `reverts` is the `change_index` of the
    earlier change that this one undoes.
    """

    change_index: int
    detected_index: int
    change_interval: tuple[int, int]
    detector: str
    statistic: float
    threshold: float
    bound: float
    fields: tuple[FieldChange, ...]
    reverts: int | None = None


@dataclass(frozen=True)
class Status:
    """Where each detector stands. `differs` says that the stream is unlike a pinned baseline."""

    observations: int
    watching: bool
    statistic: dict[str, float]
    threshold: dict[str, float]
    bound: float
    differs: bool
