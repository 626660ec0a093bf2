"""Scores of `segment` on labelled data, and the false-verdict rate of every offline test.

    python -m benchmarks.offline DATA_FOLDER [--trials N] [--parts scores,stream,nulls,levels]

DATA_FOLDER holds `tcpd`, `classes` and `tssb`, each with CSV or Parquet files and a `labels.json`.
A file that is left out is scored with those of the grid's constants that do best on the other files.
"""

import argparse
import json
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from pyarrow import csv, parquet

from benchmarks.offline_scores import adjusted_rand, covering, f1
from benchmarks.scenarios import QUIET, RESTLESS, autoregressive, normal
from detectors import ChangeDetector, change_test, compare, mmd_test, segment, sphere_test

ALPHA = 0.05
LENGTHS = (15, 50, 200, 500, 1000, 5000)
TCPD_GRID = {
    "segmentation.breaks.PROMINENT_SHARE": (0.03, 0.06, 0.12, 0.24),
    "segmentation.drift.MARGIN": (0, 2, 5),
    "segmentation.wander.UNDONE": (-0.4, -0.2, 0),
}
TSSB_GRID = {
    "rhythm.SEPARATION": (0.15, 0.25, 0.35),
    "rhythm.NEIGHBOURS": (1, 2, 3),
    "rhythm.SPLITS_COST": (6, 10),
}
UNCHANGING = {
    "normal-1": normal(1),
    "ar-0.9, 1 field": autoregressive(1, 0.9),
    **{name: QUIET[name] for name in ("normal-8", "ar-0.9", "heavy-tails", "service")},
    "random walk": lambda rng, n: rng.standard_normal(n).cumsum(),
    "trend": lambda rng, n: np.linspace(0, 6, n) + rng.standard_normal(n),
    "daily": RESTLESS["daily"],
    "ar-0.9 under noise": lambda rng, n: autoregressive(1, 0.9)(rng, n) + rng.standard_normal((n, 1)),
    "lognormal ar-0.9": lambda rng, n: np.exp(autoregressive(1, 0.9)(rng, n)),
}


def one_change(x, y, **options):
    return change_test(np.concatenate([x, y]), **options)


TESTS = {
    **{
        f"mmd_test {estimator} {threshold}": partial(mmd_test, estimator=estimator, threshold=threshold)
        for estimator in ("biased", "unbiased")
        for threshold in ("minimum", "permutation", "spectrum", "bound")
    },
    "mmd_test laplace": partial(mmd_test, kernel="laplace"),
    "mmd_test trained": partial(mmd_test, bandwidth="trained"),
    "mmd_test family": partial(mmd_test, bandwidth="family"),
    "sphere_test": sphere_test,
    "sphere_test radius 0.5": partial(sphere_test, radius=0.5),
    **{
        f"change_test {threshold}": partial(one_change, threshold=threshold)
        for threshold in ("minimum", "permutation", "spectrum", "bound")
    },
}


def labelled(folder):
    """Each file's name, rows and labellers' changes."""
    for name, labels in json.loads((folder / "labels.json").read_text()).items():
        table = (parquet.read_table if name.endswith(".parquet") else csv.read_csv)(folder / name)
        yield name, np.column_stack([table[c].to_numpy() for c in labels["columns"]]), labels["changes"]


def segmented(rows):
    return [boundary.change_index for boundary in segment(rows)]


def online(rows):
    return [change.change_index for change in ChangeDetector().update(rows)]


def scored(files, find):
    """Each file's F1 and covering."""
    found = ((find(rows), labels, len(rows)) for _, rows, labels in files)
    return np.array([(f1(cuts, labels), covering(cuts, labels, length)) for cuts, labels, length in found])


def left_out(files, find, grid, goal):
    """Each file's scores under the constants of `grid` that do best on the others; their mean in a tie."""
    table = []
    for values in product(*grid.values()):
        with ExitStack() as stack:
            for name, value in zip(grid, values, strict=True):
                stack.enter_context(patch(f"detectors.{name}", value))
            table.append(scored(files, find))
    table = np.array(table)
    merits = table @ goal
    others = merits.sum(axis=1, keepdims=True) - merits
    best = np.isclose(others, others.max(axis=0), rtol=1e-9)
    return (table * best[..., None]).sum(axis=0) / best.sum(axis=0)[:, None]


def scores(data):
    tcpd = [file for file in labelled(data / "tcpd") if file[1].shape[1] == 1]
    line = "tcpd, {} univariate series, {}: F1 {:.3f}, covering {:.3f}"
    print(line.format(len(tcpd), "defaults", *scored(tcpd, segmented).mean(axis=0)))
    print(line.format(len(tcpd), "each left out", *left_out(tcpd, segmented, TCPD_GRID, [1, 1]).mean(axis=0)))
    sets = defaultdict(list)
    for name, rows, (labels,) in labelled(data / "classes"):
        sets[name.split("_seed")[0]].append(adjusted_rand(segmented(rows), labels, len(rows)))
    means = {name: np.mean(indices) for name, indices in sets.items()}
    print(
        f"classes: adjusted Rand index {np.mean([*means.values()]):.3f};",
        *(f"{k} {v:.3f}" for k, v in means.items()),
    )
    waveforms(data, "segment", segmented)


def waveforms(data, name, find):
    tssb = list(labelled(data / "tssb"))
    own, unseen = scored(tssb, find), left_out(tssb, find, TSSB_GRID, [0, 1])
    print(f"tssb, {name}: covering {own[:, 1].mean():.3f}; each file left out, {unseen[:, 1].mean():.3f}")


def nulls(trials):
    print(f"\nsegment: share of unchanging sequences given a change, at {LENGTHS} rows")
    for name, draw in UNCHANGING.items():
        rng = np.random.default_rng(0)
        rates = [np.mean([bool(segment(draw(rng, n))) for _ in range(trials)]) for n in LENGTHS]
        print(f"{name:32}", *(f"{rate:.3f}" for rate in rates), flush=True)


def levels(trials):
    streams = ("normal-8", "service", "counts")
    print(f"\nRejections of 60 against 60 rows of {streams}")
    for name, test in TESTS.items():
        rates = [rejections(partial(test, permutations=199), QUIET[s], 60, trials) for s in streams]
        print(f"{name:32}", *(f"{rate:.3f}" for rate in rates), flush=True)
    print(f"\ncompare: rejections at {LENGTHS[1:5]} rows each")
    for name, draw in UNCHANGING.items():
        print(
            f"{name:32}", *(f"{rejections(compare, draw, n, trials):.3f}" for n in LENGTHS[1:5]), flush=True
        )


def rejections(test, draw, n, trials):
    rng = np.random.default_rng(0)
    return np.mean([test(draw(rng, n), draw(rng, n), rng=rng).reject for _ in range(trials)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--parts", default="scores,stream,nulls,levels")
    options = parser.parse_args()
    error = np.sqrt(ALPHA * (1 - ALPHA) / options.trials)
    print(f"α = {ALPHA}; a rate of α has a standard error of {error:.3f}")
    parts = {
        "scores": partial(scores, options.data),
        "stream": partial(waveforms, options.data, "ChangeDetector", online),
        "nulls": partial(nulls, options.trials),
        "levels": partial(levels, options.trials),
    }
    for name in options.parts.split(","):
        parts[name]()


if __name__ == "__main__":
    main()
