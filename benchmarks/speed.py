"""Times each interface beside its peer or floor, in one run. Run it on an idle machine.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.speed [--peer PYTHON]... [--data DATA] [--only PART,...]

Each --peer is the Python of an environment with some of alibi-detect, river, hyppo, frouros and ruptures.
DATA holds `smd/` and `asd/`. The parts are library, real, growth, offline and commands.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.peers import cpu_seconds, normal, sequence
from benchmarks.telemetry import files
from detectors import ChangeDetector, compare, mmd_test, segment

BATCH = 4096


def show(what, figure, **ratios):
    beside = ", ".join(f"{ratio:.3g} × {name}" for name, ratio in ratios.items() if not np.isnan(ratio))
    print(f"{what:46} {figure:>14}  {beside}", flush=True)


def batch_rate(count, fields, keys=1, window=1000):
    """Observations per CPU second, from each key's first."""
    batches = np.array_split(normal(count // keys, fields), -(-count // keys // BATCH))

    def work():
        detectors = [ChangeDetector(window=window) for _ in range(keys)]
        for batch in batches:
            for detector in detectors:
                detector.update(batch)

    return count / cpu_seconds(work)


def floor_rate(fields):
    """A float32 matrix product and exp of the same window, in blocks."""
    window, blocks = normal(1000, fields).astype(np.float32), normal(128 * 64, fields).astype(np.float32)
    window, out = np.ascontiguousarray(window.T / fields), np.empty((128, 1000), np.float32)
    blocks = blocks.reshape(64, 128, fields)
    return 128 * 64 / cpu_seconds(lambda: [np.exp(np.matmul(block, window, out), out) for block in blocks], 9)


def library(peers):
    ChangeDetector().update(normal(3000, 8))
    for fields, count in ((8, 1_000_000), (64, 200_000), (768, 30_000)):
        rate = batch_rate(count, fields)
        against = {
            "alibi-detect": peers(f"alibi-detect {fields}"),
            "floor": floor_rate(fields),
            "ADWIN": peers(f"ADWIN {fields}"),
        }
        show(
            f"update in batches, {fields} fields",
            f"{rate:,.0f} /s",
            **{n: rate / r for n, r in against.items()},
        )
    rows = normal(200_000, 8)
    rate = len(rows) / cpu_seconds(lambda: list(map(ChangeDetector().update, rows)))
    show(
        "update, one observation a call",
        f"{rate:,.0f} /s",
        **{"alibi-detect": rate / peers("alibi-detect 8")},
    )
    show("a new key's first 1,000 observations", f"{1e6 / batch_rate(100_000, 8, keys=100):.1f} ms")


def real(data):
    for name in ("smd", "asd") if data else ():
        streams = [(rows, times) for rows, times, _ in files(data / name)]
        count, fields = sum(len(rows) for rows, _ in streams), streams[0][0].shape[1]
        rate = count / cpu_seconds(lambda s=streams: [ChangeDetector().update(*stream) for stream in s])
        show(
            f"{name}, {fields} fields, with times",
            f"{rate:,.0f} /s",
            noise=rate / batch_rate(count, fields, len(streams)),
        )


def growth():
    usual = batch_rate(1_000_000, 8, keys=10)
    for name, (count, fields, keys, window) in {
        "window 10,000": (1_000_000, 8, 10, 10_000),
        "80 fields": (1_000_000, 80, 10, 1000),
        "100 keys": (10_000_000, 8, 100, 1000),
    }.items():
        rate = batch_rate(count, fields, keys, window)
        show(f"ten times the usual: {name}", f"{rate:,.0f} /s", **{"the usual cost": usual / rate})


def offline(peers):
    x, y = normal(1000, 8), normal(1000, 8, 1)
    seconds = cpu_seconds(lambda: mmd_test(x, y, permutations=1000, rng=0))
    faster = {name: peers(f"mmd {name}") / seconds for name in ("alibi-detect", "hyppo", "frouros")}
    show("mmd_test, 1,000 against 1,000", f"{seconds:.3f} s", **faster)
    for changes in (0, 4):
        seconds = cpu_seconds(partial(segment, sequence(20_000, changes)))
        show(
            f"segment, 20,000 × 8, {changes} changes",
            f"{seconds:.3f} s",
            ruptures=peers(f"ruptures {changes}") / seconds,
        )
    show("segment, a million × 8", f"{cpu_seconds(partial(segment, sequence(1_000_000, 4)), 1):.1f} s")
    x, y = normal(100_000, 8), normal(100_000, 8, 1)
    show("compare, 100,000 against 100,000", f"{cpu_seconds(partial(compare, x, y, rng=0), 1):.1f} s")


def command(*arguments, repeats=3, cores=None, **environment):
    """The least wall-clock seconds of a few runs, and the peak memory in GB. Needs GNU time."""
    runs, call = [], [sys.executable, "-m", "monitor", *map(str, arguments)]
    if cores:
        call = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), *call]
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "--format", "%M", *call],
            check=True,
            capture_output=True,
            env=os.environ | environment,
        )
        runs.append((time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e9))
    return min(runs)


def log(count, keys, fields=8, seed=0):
    columns = {f"x{field}": column for field, column in enumerate(normal(count, fields, seed).round(5).T)}
    times = np.datetime64("2027-01-01", "s") + np.arange(count)
    return pa.table(
        {"time": times, "host": np.char.add("host-", (np.arange(count) % keys).astype(str)), **columns}
    )


def commands():
    show("--help", f"{command('--help')[0]:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        first, second = Path(name) / "first", Path(name) / "second"
        pa.csv.write_csv(log(4000, 1), first)
        show("replay, 4,000 rows", f"{command('replay', first)[0]:.2f} s")
        show("the same, compiling", f"{command('replay', first, repeats=1, NUMBA_CACHE_DIR=name)[0]:.1f} s")
        count = 10_000_000
        for kind, write in ("CSV", pa.csv.write_csv), ("Parquet", pa.parquet.write_table):
            write(log(count, 16), first)
            one, two = (command("replay", first, "--key", "host", repeats=1, cores=n)[0] for n in (1, 2))
            show(
                f"replay, ten million rows of {kind}, 16 keys",
                f"{count / two:,.0f} /s",
                **{"one core": one / two},
            )
        pa.csv.write_csv(log(5000 * 400, 5000, 3), first)
        replay, segment = (
            command(each, first, "--key", "host", repeats=1)[0] for each in ("replay", "segment")
        )
        show("replay, 5,000 keys of 400 rows and 3 fields", f"{replay:.1f} s")
        show("segment, the same", f"{segment:.1f} s", **{"the time of replay": segment / replay})
        for seed, path in enumerate((first, second)):
            pa.csv.write_csv(log(1_000_000, 1, seed=seed).drop_columns("host"), path)
        show(
            "compare, a million rows with a million",
            "{:.1f} s, {:.2f} GB".format(*command("compare", first, second, repeats=1)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default="library,real,growth,offline,commands")
    arguments, figures = parser.parse_args(), {}

    def peers(name):
        return figures.get(name, np.nan)

    parts = {
        "library": partial(library, peers),
        "real": partial(real, arguments.data),
        "growth": growth,
        "offline": partial(offline, peers),
        "commands": commands,
    }
    for python in arguments.peer:
        figures |= json.loads(
            subprocess.check_output([python, Path(__file__).with_name("peers.py")]).splitlines()[-1]
        )
    for name, figure in figures.items():
        show(name, f"{figure:,.2f}")
    for name in arguments.only.split(","):
        parts[name]()


if __name__ == "__main__":
    main()
