"""The scan's view of the stream since the last change."""

from typing import NamedTuple

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.history import BLOCK
from detectors.online.ranks import POINT_WIDTH, as_points
from detectors.online.restlessness import Restlessness
from detectors.online.scan import Scan, scan_rows
from detectors.online.scores import Scorer, layout
from detectors.online.settings import Settings
from detectors.online.window import GramWindow, gaussian_law

# A field more restless than this stays out of the Gaussian kernel, where it would blur the others.
CALM_RATIO = 2.5


class Regime(NamedTuple):
    scorer: Scorer
    scan: Scan
    window: GramWindow
    calm: Array  # The level scores that make up the window's points.
    related: Array  # Which scores are of those fields alone.
    arrivals: Array  # The open block's points.
    law: Floats

    @classmethod
    def replay(
        cls, scorer: Scorer, rows: Floats, end: int, learn_from: int, past: Restlessness, settings: Settings
    ) -> "Regime":
        """The regime that `rows` make, up to observation `end`. It raises no alarm on them."""
        shape, first = layout(rows.shape[1]), end - len(rows)
        scorer = scorer.started_at(rows)
        scores = scorer.score(rows)
        scan = Scan.empty(settings.window, first, scores, shape.levels)
        scan_rows(scan, past, shape, scores, first, learn_from, np.inf)
        restless = (shape.by_field(1 / past.discount_at(BLOCK)) > CALM_RATIO) & (not settings.exact)
        calm, related = shape.levels[~restless], ~shape.worst(restless)
        width = len(calm) if settings.exact else min(len(calm), POINT_WIDTH)
        points, arrivals = as_points(scores, calm, width), np.zeros((BLOCK, width), np.int8)
        closed = max(len(points) - end % BLOCK, 0)
        arrivals[: len(points) - closed] = points[closed:]
        window = GramWindow.of(points[:closed], settings.window)
        return cls(scorer, scan, window, calm, related, arrivals, gaussian_law(points))
