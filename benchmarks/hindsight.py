"""Scores of `segment` on labelled data, and the false-verdict rate of every offline test.

    python -m benchmarks.hindsight DATA_FOLDER [--trials N] [--parts scores,nulls,levels]

DATA_FOLDER holds `tcpd` and `classes`, each with CSV files and a `labels.json`.
"""

import argparse
import csv
import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.hindsight_scores import adjusted_rand, covering, f1
from benchmarks.scenarios import QUIET, RESTLESS, autoregressive, normal
from detectors import change_test, compare, mmd_test, segment, sphere_test

ALPHA = 0.05
LENGTHS = (15, 50, 200, 1000, 5000)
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
    for name, labels in json.loads((folder / "labels.json").read_text()).items():
        with (folder / name).open(newline="") as file:
            rows = np.array(
                [[float(row[c] or "nan") for c in labels["columns"]] for row in csv.DictReader(file)]
            )
        yield name, rows, [boundary.change_index for boundary in segment(rows)], labels["changes"]


def scores(data):
    univariate = []
    for name, rows, found, labellers in labelled(data / "tcpd"):
        score = f1(found, labellers), covering(found, labellers, len(rows))
        print(f"{name:26} F1 {score[0]:.3f}  covering {score[1]:.3f}  {found}")
        if rows.shape[1] == 1:
            univariate.append(score)
    print(
        "tcpd, {} univariate series: F1 {:.3f}, covering {:.3f}".format(
            len(univariate), *np.mean(univariate, 0)
        )
    )
    sets = defaultdict(list)
    for name, rows, found, (labels,) in labelled(data / "classes"):
        sets[name.split("_seed")[0]].append(adjusted_rand(found, labels, len(rows)))
    means = {name: np.mean(indices) for name, indices in sets.items()}
    print(
        f"classes: adjusted Rand index {np.mean([*means.values()]):.3f};",
        *(f"{k} {v:.3f}" for k, v in means.items()),
    )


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
    print(f"\ncompare: rejections at {LENGTHS[1:4]} rows each")
    for name, draw in UNCHANGING.items():
        print(
            f"{name:32}", *(f"{rejections(compare, draw, n, trials):.3f}" for n in LENGTHS[1:4]), flush=True
        )


def rejections(test, draw, n, trials):
    rng = np.random.default_rng(0)
    return np.mean([test(draw(rng, n), draw(rng, n), rng=rng).reject for _ in range(trials)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--parts", default="scores,nulls,levels")
    options = parser.parse_args()
    error = np.sqrt(ALPHA * (1 - ALPHA) / options.trials)
    print(f"α = {ALPHA}; a rate of α has a standard error of {error:.3f}")
    parts = {
        "scores": partial(scores, options.data),
        "nulls": partial(nulls, options.trials),
        "levels": partial(levels, options.trials),
    }
    for name in options.parts.split(","):
        parts[name]()


if __name__ == "__main__":
    main()
