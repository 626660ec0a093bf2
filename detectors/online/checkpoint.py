"""The detector's state as plain arrays: format 2.

The core is declared here, and every later version must read it. All else is a cache, which makes a restored
detector go on exactly as the stored one would have, and is rebuilt from the core where it does not fit.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from detectors.compiled import Array
from detectors.online import learning
from detectors.online.returns import OpenShift, Returns
from detectors.online.scores import count_scores
from detectors.online.settings import Settings
from detectors.online.stream import Stream
from detectors.online.verdicts import Verdicts
from detectors.season import Season

FORMAT = 2
CACHE = 2  # Raise it when the meaning of any array outside the core changes.

_HISTORY = {"open_block": "rows field", "packed": "blocks 64 field", "origins": "blocks field"}
_PEAKS = ("current", "previous", "single", "age", "recurring")
# Each array's path in a `Stream`, and its axes. Those with no axes are numbers.
CORE: dict[str, str] = {
    # Counts.
    **{f"clock.{name}": "" for name in ("stored", "seasoned", "scanned", "closed")},
    **dict.fromkeys(("joint_since", "reviewed", "due", "turned", "short_cycles"), ""),
    **dict.fromkeys(("changed", "since", "fitted", "changes"), "field"),
    # Recent rows.
    **{f"stages.{ring}.{name}": axes for ring in ("history", "residuals") for name, axes in _HISTORY.items()},
    "stages.arrivals.times": "64",
    "stages.arrivals.bins": "64",
    # The step test and its calibration.
    **{f"stages.steps.medians.{name}": "field 5" for name in ("values", "levels")},
    **{f"stages.steps.medians.{name}": "field 9" for name in ("look_levels", "look_scatters")},
    **{f"stages.steps.medians.{name}": "field" for name in ("grain", "run", "untied", "seen")},
    **{f"stages.steps.{name}": "field" for name in ("rested", "span")},
    **{f"stages.steps.peaks.{name}": "field 14" for name in _PEAKS},
    **{f"stages.steps.pooled.{name}": "2 5" for name in _PEAKS},
    "stages.steps.usual": "field 14",
    # Each field's baseline, and the calibration of the rank tests.
    "stages.reference.knots": "field 11",
    "stages.reference.sample": "field 48",
    **{f"stages.reference.{name}": "score" for name in ("centres", "means", "variances", "size", "end")},
    **{f"stages.reference.{name}": "score" for name in ("autocorrelation_time", "weight")},
    # The season.
    "season.number": "",
    **{f"season.cycle.{name}": "bins field" for name in ("counts", "means", "squares", "steps")},
    "season.numbers": "cycles",
    "season.origins": "cycles field",
    **{f"season.{name}": "cycles bins field" for name in ("levels", "deviations", "steps")},
    **{f"season.{name}": "field" for name in ("has_level", "has_spread")},
}
# Beside those: "format", "settings", "period", and these of the verdicts, with a row for each `OpenShift`.
VERDICTS = ("recheck", "differs", "differed")


def save(stream: Stream, verdicts: Verdicts, settings: Settings) -> dict[str, Array]:
    state = {
        name: np.array(value.T if is_transposed else value, order="C")
        for (name, is_transposed), value in zip(_NAMES, _values(stream, []), strict=True)
        if name
    }
    state |= {name: np.array(getattr(verdicts, name)) for name in VERDICTS}
    return state | {
        "format": np.array(FORMAT),
        "cache": np.array(CACHE),
        "settings": settings.fingerprint(),
        "period": np.array(settings.period or 0.0),
        "departures": np.array(verdicts.returns.shifts, np.float64).reshape(-1, len(OpenShift._fields)),
    }


def load(state: Mapping[str, Array], settings: Settings, width: int = 0) -> tuple[Stream, Verdicts]:
    """The inverse of `save`. If `width` is greater than the state's, the new columns were missing so far."""
    if state["format"] > FORMAT:
        raise ValueError(f"the state has format {state['format']}, and this version reads up to {FORMAT}")
    for name, axes in CORE.items():
        if name not in state or state[name].ndim != len(axes.split()):
            raise ValueError(f"the state is damaged: {name} is missing or has the wrong shape")
    settings.check_fits(state["settings"])
    width, is_wider = max(width, len(state["since"])), width > len(state["since"])
    stream, has_cache = Stream(settings, width), state.get("cache") == CACHE and not is_wider
    if settings.baseline is not None and width:
        learning.pin(stream, settings)

    def restored(name: str, is_transposed: bool, blank: Any) -> Any:
        if not (name in CORE or (has_cache and name in state)):
            return blank
        if not isinstance(blank, np.ndarray):
            return type(blank)(state[name])
        array = state[name]
        if is_wider:
            array = _widened(array, CORE[name], blank.T if is_transposed else blank, width)
        return np.array(array.T if is_transposed else array, blank.dtype, order="C")

    values = (restored(*how, blank) for how, blank in zip(_NAMES, _values(stream, []), strict=True))
    for part in Stream.__match_args__:
        setattr(stream, part, _with_values(getattr(stream, part), values))
    if state["period"] != (settings.period or 0) and len(stream.season.cycle.counts):
        stream.drop_season(settings)
    if not has_cache:
        learning.rebuild_all(stream, settings)
    shifts = [OpenShift._make([*map(int, row[:4]), *row[4:6], bool(row[6])]) for row in state["departures"]]
    return stream, Verdicts(Returns(shifts), *(state[name].item() for name in VERDICTS))


def _widened(array: Array, axes: str, blank: Array, width: int) -> Array:
    sizes = {"field": width, "score": count_scores(width)}
    shape = tuple(sizes.get(axis, size) for axis, size in zip(axes.split(), array.shape, strict=True))
    if shape == array.shape:
        return array
    # Only the season's arrays differ in shape from a new stream's: the open cycle's sums, and past values.
    wider = (
        blank.copy()
        if blank.shape == shape
        else np.full(shape, 0 if axes == "bins field" else np.nan, array.dtype)
    )
    wider[tuple(map(slice, array.shape))] = array
    return wider


def _paths(part: Any, path: str = "") -> Iterator[str]:
    """Of all that nested classes and named tuples hold, in the order of `_values`."""
    if not hasattr(part, "__match_args__"):
        yield path.removeprefix(".")
    for name in getattr(part, "__match_args__", ()):
        yield from _paths(getattr(part, name), f"{path}.{name}")


def _members(part: Any) -> Iterable[Any]:
    return part if isinstance(part, tuple) else [getattr(part, name) for name in part.__match_args__]


def _values(part: Any, found: list[Any]) -> list[Any]:
    for value in _members(part):
        if isinstance(value, tuple | Season):
            _values(value, found)
        else:
            found.append(value)
    return found


def _with_values(part: Any, values: Iterator[Any]) -> Any:
    if not isinstance(part, tuple | Season):
        return next(values)
    return type(part)(*[_with_values(member, values) for member in _members(part)])


def _stored_as(path: str) -> tuple[str, bool]:
    """A member's name in a state, if it is stored at all, and whether it is transposed there."""
    is_pinned = ".mahalanobis." in path and not path.endswith("recent")  # It follows from the settings.
    return path if path in CORE else "" if is_pinned else f"cache.{path}", path.startswith("stages.steps.")


_NAMES = [_stored_as(path) for path in _paths(Stream(Settings(), 0))]
