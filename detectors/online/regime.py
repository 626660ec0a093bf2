"""The scan's view of the stream since the last change."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.ranks import as_points
from detectors.online.restlessness import BLOCK, Restlessness, scale_of
from detectors.online.scan import Scan
from detectors.online.scores import Scorer, layout
from detectors.online.settings import EDGE_SHARE, Settings
from detectors.online.window import GramWindow, gaussian_evidence, gaussian_law, strongest_split

# A field more restless than this stays out of the Gaussian kernel, where it would blur the others.
CALM_DISCOUNT = 0.4


@dataclass
class Regime:
    scorer: Scorer
    scan: Scan
    window: GramWindow
    calm: Array  # The level scores that make up the window's points.
    related: Array  # All scores of those fields alone.
    arrivals: Array  # The open block's points.
    law: Floats
    statistic: float = 0.0  # The Gaussian kernel's evidence, or under the bound its greatest d_k.

    @classmethod
    def replay(
        cls, scorer: Scorer, rows: Floats, first: int, learn_from: int, past: Restlessness, settings: Settings
    ) -> "Regime":
        """The regime that `rows` make, the first of which is observation `first`. Raises no alarm."""
        shape = layout(rows.shape[1])
        scorer = scorer.started_at(rows)
        scores = scorer.score(rows)
        scan = Scan.empty(settings.window, scores, shape.levels)
        scan.run(scores, first, shape, past, learn_from, np.inf)
        restless = 1 / past.discount[min(scale_of(BLOCK), len(past.discount) - 1)]
        unfit = np.zeros(rows.shape[1]) if settings.exact else restless[shape.levels] > 1 / CALM_DISCOUNT
        calm = shape.levels[unfit == 0]
        points = as_points(scores, calm)
        window = GramWindow.empty(len(calm))
        window.extend(points, settings.window)
        related = np.flatnonzero(shape.worst(unfit) == 0)
        return cls(
            scorer, scan, window, calm, related, np.zeros((BLOCK, len(calm)), np.int8), gaussian_law(points)
        )

    def score(self, rows: Floats, first: int) -> Array:
        scores = self.scorer.score(rows)
        self.arrivals[first % BLOCK : first % BLOCK + len(rows)] = as_points(scores, self.calm)
        return scores

    def slide(self, settings: Settings, past: Restlessness) -> int:
        """Moves the window on by the block just scored. Returns the age of the best split."""
        self.window.extend(self.arrivals, settings.window)
        squares, n = self.window.discrepancies(), len(self.window.points)
        if settings.exact:
            edge = max(n // EDGE_SHARE, 2)
            split = edge + int(np.argmax(squares[edge : n - edge + 1]))
            self.statistic = float(np.sqrt(squares[split]))
        else:
            split = strongest_split(squares)
            discount = past.discount[scale_of(n // 2), self.related].min(initial=1)
            self.statistic = gaussian_evidence(squares[split], split, n - split, self.law, float(discount))
        return n - split
