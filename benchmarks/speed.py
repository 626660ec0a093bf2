"""Times each interface beside its peer or floor, in one run. Run it on an idle machine.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.speed [--peer PYTHON]... [--only PART,...]

Each --peer is the Python of an environment with some of alibi-detect, river, hyppo, frouros and ruptures.
The parts are library, offline, commands and daemon.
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


def command(*arguments, repeats=3, **environment):
    """The least wall-clock seconds of a few runs."""
    runs = []
    for _ in range(repeats):
        began, call = time.perf_counter(), [sys.executable, "-m", "monitor", *map(str, arguments)]
        subprocess.run(call, check=True, capture_output=True, env=os.environ | environment)
        runs.append(time.perf_counter() - began)
    return min(runs)


def log(count, keys):
    columns = {f"x{field}": column for field, column in enumerate(normal(count, 8).round(5).T)}
    times = np.datetime64("2027-01-01", "s") + np.arange(count)
    return pa.table(
        {"time": times, "host": np.char.add("host-", (np.arange(count) % keys).astype(str)), **columns}
    )


def commands(peers):
    show("--help", f"{command('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder, count = Path(name), 10_000_000
        small = folder / "small.csv"
        pa.csv.write_csv(log(4000, 1), small)
        show("replay, 4,000 rows", f"{command('replay', small):.2f} s")
        show("the same, compiling", f"{command('replay', small, repeats=1, NUMBA_CACHE_DIR=name):.1f} s")
        library_rate = batch_rate(1_000_000, 8)
        for keys, key in ((1, []), (16, ["--key", "host"])):
            table = log(count, keys) if key else log(count, keys).drop_columns("host")
            for suffix, write in (("csv", pa.csv.write_csv), ("parquet", pa.parquet.write_table)):
                write(table, path := folder / f"large.{suffix}")
                rate = count / command("replay", path, *key, repeats=1)
                show(
                    f"replay, ten million rows, {suffix}, keys: {keys}",
                    f"{rate:,.0f} /s",
                    library=rate / library_rate,
                )


def daemon(peers):
    subprocess.run([sys.executable, "-m", "benchmarks.daemon"], check=True)


def main():
    parts = {part.__name__: part for part in (library, offline, commands, daemon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[])
    parser.add_argument("--only", default=",".join(parts))
    arguments, figures = parser.parse_args(), {}
    for python in arguments.peer:
        figures |= json.loads(
            subprocess.check_output([python, Path(__file__).with_name("peers.py")]).splitlines()[-1]
        )
    for name, figure in figures.items():
        show(name, f"{figure:,.2f}")
    for name in arguments.only.split(","):
        parts[name](lambda peer: figures.get(peer, np.nan))


if __name__ == "__main__":
    main()
