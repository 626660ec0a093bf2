"""What each mechanism of the online detector is worth: its figures with that one switched off.

    python -m benchmarks.ablations DATA [NAME ...]

Incidents are given for the odd and the even files apart, so that a gain on only one half shows.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.alarms import delays, run_length
from benchmarks.scenarios import CHANGES, HEALTHY
from benchmarks.telemetry import SERVERS, incidents, planted
from detectors import ChangeDetector
from detectors.online.tuning import Tuning

OFF = {
    "width_penalty": 0.0,
    "slowness": 0.0,
    "least_step": 0.0,
    "step_spike": 0.0,
    "scatter_growth": 0.0,
    "least_scatter": 1e9,
    "range_fading": 0.0,
    "steady_weight": 1.0,
    "prior_rows": 0.0,
    "quiet_windows": 1.0,
    "peer_weight": 0.0,
    "pooled_floor": 1e9,
    "most_learnt": 1e9,
    "range_evidence": 0.0,
    "least_run": 1e9,
    "schedule_margin": 0.0,
    "warm_up_penalty": 0.0,
    "wandering_penalty": 0.0,
    "wandering_variance": 0.0,
    "wander": 1e9,
    "season_correlation": 2.0,
    "season_variance": 0.0,
    "negligible": 0.0,
}
SEED = 7


def report(label, data, **changed):
    detector = type("Ablated", (ChangeDetector,), {"_tuning": Tuning(**changed)})
    scores = np.vstack([incidents(data / name, detector) for name in SERVERS])
    halves = (f"{half[0]:3} /{half[2]:4}" for half in (scores[0::2].sum(axis=0), scores[1::2].sum(axis=0)))
    shares = (f"{np.mean(found):4.0%}" for found in planted(data, 4, SEED, detector).values())
    delay = np.exp(np.mean([np.log(delays(*pair, 12, SEED, detector)[0]) for pair in CHANGES.values()]))
    false = sum(run_length(sampler, 5000, 10, SEED, detector)[1] for sampler in HEALTHY.values())
    print(f"{label:20}", *halves, *shares, f"{delay:6.1f} {false:5}", sep="  ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["nothing", *OFF])
    options = parser.parse_args()
    print("off; found / outside in each half; planted step, noise, stuck; delay; false alarms of 140 allowed")
    for name in options.names:
        report(name, options.data, **({name: OFF[name]} if name != "nothing" else {}))


if __name__ == "__main__":
    main()
