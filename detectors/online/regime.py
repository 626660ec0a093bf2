"""The scan's view of the stream since the last change."""

from dataclasses import dataclass

import numpy as np

from detectors.compiled import Array, Floats
from detectors.online.history import BLOCK
from detectors.online.ranks import as_points
from detectors.online.restlessness import Restlessness
from detectors.online.scan import Scan
from detectors.online.scores import Scorer, layout
from detectors.online.settings import EDGE_SHARE, Settings
from detectors.online.window import GramWindow, gaussian_evidence, gaussian_law, strongest_split

# A field more restless than this stays out of the Gaussian kernel, where it would blur the others.
CALM_RATIO = 2.5


@dataclass(slots=True)
class Regime:
    scorer: Scorer
    scan: Scan
    window: GramWindow
    calm: Array  # The level scores that make up the window's points.
    related: Array  # Which scores are of those fields alone.
    arrivals: Array  # The open block's points.
    law: Floats
    statistic: float = 0.0  # The Gaussian kernel's evidence, or under the bound its greatest d_k.

    @classmethod
    def replay(
        cls, scorer: Scorer, rows: Floats, end: int, learn_from: int, past: Restlessness, settings: Settings
    ) -> "Regime":
        """The regime that `rows` make, up to observation `end`. It raises no alarm on them."""
        shape = layout(rows.shape[1])
        scorer = scorer.started_at(rows)
        scores = scorer.score(rows)
        scan = Scan.empty(settings.window, scores, shape.levels)
        scan.run(scores, end - len(rows), shape, past, look_from=learn_from)
        restless = (shape.by_field(1 / past.discount_at(BLOCK)) > CALM_RATIO) & (not settings.exact)
        calm, related = shape.levels[~restless], ~shape.worst(restless)
        points, window = as_points(scores, calm), GramWindow.empty(len(calm))
        closed = max(len(points) - end % BLOCK, 0)
        window.extend(points[:closed], settings.window)
        arrivals = np.zeros((BLOCK, len(calm)), np.int8)
        arrivals[: len(points) - closed] = points[closed:]
        return cls(scorer, scan, window, calm, related, arrivals, gaussian_law(points))

    def score(self, block: Floats, at: int, count: int) -> Array:
        """The scores of the open block's next rows."""
        scores = self.scorer.score(block[at : at + count])
        self.arrivals[at : at + count] = as_points(scores, self.calm)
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
            self.law[0] = 1 - 2 * self.window.later.sum() / (n * (n - 1))
            discount = past.discount_at(n // 2).min(where=self.related, initial=1)
            self.statistic = gaussian_evidence(squares[split], split, n - split, self.law, float(discount))
        return n - split
