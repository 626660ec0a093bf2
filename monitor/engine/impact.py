"""Whether a change is for the worse, and whether it is large enough to matter."""

from collections.abc import Sequence

from monitor.config import Detection
from monitor.engine.explain import LEVELS, WORTH_NAMING
from monitor.events import FieldShift, Impact
from monitor.records.fields import OR_OTHER
from monitor.records.selection import setting_for

DIRECTED = {*LEVELS, "frequency", "upper mode share"}  # Where up and down are the field's own.
SIZED = {*DIRECTED, "deviation"}


def judge(
    shifts: Sequence[FieldShift], detection: Detection, reverts: bool = False
) -> tuple[Impact | None, bool]:
    """The change's impact, and whether it is one to raise the alarm for."""
    telling = [shift for shift in leading(shifts) if matters(shift, detection)]
    shares: dict[Impact | None, float] = {}
    for shift in telling:
        if (impact := impact_of(shift, detection)) or not setting_for(shift.name, detection.worse):
            shares[impact] = shares.get(impact, 0) + shift.share
    if "worse" in shares:
        return "worse", not reverts
    # Requests that fail are quick. So a better field excuses no larger change of unknown direction.
    if "better" in shares and shares["better"] > shares.get(None, -1):
        return "better", False
    return None, not reverts and bool(telling or not shifts)


def leading(shifts: Sequence[FieldShift]) -> list[FieldShift]:
    return [*shifts[:1], *(shift for shift in shifts[1:] if shift.share >= WORTH_NAMING)]


def matters(shift: FieldShift, detection: Detection) -> bool:
    """Whether the field moved by `min_change`, which cannot speak of a correlation or of missing values."""
    by_field = dict(sorted(detection.min_change.items(), key=lambda item: item[0] == "*"))
    least = setting_for(_value_name(shift), by_field) or setting_for(shift.name, by_field)
    if least is None or shift.measure not in SIZED:
        return True
    return abs(shift.after - shift.usual) >= least.size * (abs(shift.usual) if least.relative else 1)


def impact_of(shift: FieldShift, detection: Detection) -> Impact | None:
    if setting_for(shift.name, detection.worse) == "both":
        return "worse"
    direction = setting_for(_value_name(shift), detection.worse)
    if direction is None or shift.measure not in DIRECTED or shift.after == shift.usual:
        return None
    return "worse" if direction in ("both", "up" if shift.after > shift.usual else "down") else "better"


def _value_name(shift: FieldShift) -> str:
    """A category has no direction, but each of its values has: `status=503`."""
    return shift.name if shift.category is None else f"{shift.name}={shift.category.removesuffix(OR_OTHER)}"
