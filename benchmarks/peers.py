"""Times whichever peers this Python has, and prints JSON. `benchmarks.speed` runs it in their environments.

It imports nothing of ours. Rates are observations per CPU second; the rest are CPU seconds.
"""

import json
import time
from functools import partial
from importlib.util import find_spec

import numpy as np


def cpu_seconds(work, repeats=3):
    """The least of a few runs."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def normal(rows, fields, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, fields))


def sequence(rows, changes):
    return normal(rows, 8) + (np.arange(rows) * (changes + 1) // rows % 2)[:, None]


def alibi_detect():
    import torch
    from alibi_detect.cd import MMDDrift, MMDDriftOnline

    torch.set_num_threads(1)
    for fields in (8, 64, 768):
        reference, rows = normal(1000, fields).astype(np.float32), normal(2000, fields, 1).astype(np.float32)
        detector = MMDDriftOnline(reference, 100, 50, backend="pytorch", n_bootstraps=300, verbose=False)
        yield f"alibi-detect {fields}", len(rows) / cpu_seconds(lambda: list(map(detector.predict, rows)))  # noqa: B023
    x, y = normal(1000, 8).astype(np.float32), normal(1000, 8, 1).astype(np.float32)
    yield (
        "mmd alibi-detect",
        cpu_seconds(lambda: MMDDrift(x, backend="pytorch", n_permutations=1000).predict(y), 1),
    )


def river():
    from river.drift import ADWIN

    def work(rows, detectors):
        for row in rows:
            for detector, value in zip(detectors, row, strict=True):
                detector.update(value)

    for fields in (8, 64):
        rows, detectors = normal(800_000 // fields, fields).tolist(), [ADWIN() for _ in range(fields)]
        yield f"ADWIN {fields}", len(rows) / cpu_seconds(partial(work, rows, detectors))


def hyppo():
    from hyppo.ksample import MMD

    x, y = normal(1000, 8), normal(1000, 8, 1)
    MMD().test(x[:30], y[:30], reps=10, auto=False)  # It compiles.
    # The whole takes minutes, and its time is in proportion to the permutations.
    yield "mmd hyppo", 20 * cpu_seconds(lambda: MMD().test(x, y, reps=50, auto=False), 1)


def frouros():
    from frouros.detectors.data_drift import MMD

    x, y = normal(1000, 8), normal(1000, 8, 1)

    def one_permutation():
        detector = MMD()
        detector.fit(x)
        detector.compare(y)

    # Its permutation test computes the statistic afresh for each, in other processes.
    yield "mmd frouros", 1000 * cpu_seconds(one_permutation)


def ruptures():
    from ruptures import KernelCPD

    for changes in (0, 4):
        z, search = sequence(20_000, changes), KernelCPD("rbf", params={"gamma": 1 / 16})
        yield f"ruptures {changes}", cpu_seconds(lambda: search.fit_predict(z, pen=5))  # noqa: B023


if __name__ == "__main__":
    installed = [peer for peer in (alibi_detect, river, hyppo, frouros, ruptures) if find_spec(peer.__name__)]
    print(json.dumps({name: figure for peer in installed for name, figure in peer()}))
