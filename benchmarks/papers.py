"""Rerun the experiments of the two papers, print their figures and draw their plots.

python -m benchmarks.papers [--out docs] [--effort 1.0] [--parts decay,grid,mixture,spheres]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from detectors import median_bandwidth, mmd_test, normal_exponent, sphere_law, sphere_test, trained_bandwidth

MEAN_P, MEAN_Q = np.full(2, 0.25), np.full(2, 1.0)
SIZES = {
    ("permutation", 1.0): (10, 20, 30, 40, 50, 60, 70, 80),
    ("permutation", "median"): (10, 20, 30, 40, 50, 60),
    ("bound", 1.0): (1000, 1200, 1300),
    ("bound", "median"): (600, 700, 800, 900),
}


def misses(draw, test, trials):
    """The type-II error. Every test sees the same samples, so the curves are comparable."""
    rng = np.random.default_rng(0)
    return np.mean([not test(*draw(rng), rng=trial).reject for trial in range(trials)])


def paper_test(x, y, *, bandwidth, **options):
    """The paper takes the median on the fields as they are, without the library's scaling."""
    if bandwidth == "median":
        bandwidth = median_bandwidth(np.concatenate([x, y]))
    return mmd_test(x, y, bandwidth=bandwidth, **{"threshold": "permutation", "permutations": 500, **options})


def trained(x, y, share):
    size = round(share * len(x))
    return trained_bandwidth(x[:size], y[:size])


def trained_test(x, y, *, share, **options):
    size = round(share * len(x))
    return paper_test(x[size:], y[size:], bandwidth=trained(x, y, share), **options)


def show(axes, label, xs, ys, style="o-"):
    print(f"  {label}:", ", ".join(f"{x:g} → {y:.3f}" for x, y in zip(xs, ys, strict=True)), flush=True)
    axes.plot(xs, ys, style, markersize=3, label=label)


def shifted(n, rng):
    return MEAN_P + rng.standard_normal((n, 2)), MEAN_Q + rng.standard_normal((n, 2))


def decay(figure, effort):
    exponent = normal_exponent(MEAN_P, MEAN_Q)
    panels = dict(zip(("permutation", "bound"), figure.subplots(1, 2), strict=True))
    for (threshold, bandwidth), sizes in SIZES.items():
        test = partial(paper_test, bandwidth=bandwidth, threshold=threshold, permutations=1000)
        errors = np.array([misses(partial(shifted, n), test, round(1000 * effort)) for n in sizes])
        show(panels[threshold], f"w = {bandwidth}", sizes, np.where(errors > 0, errors, np.nan))
        falling = (errors > 0) & (errors < 0.5)
        if falling.sum() > 1:
            n, beta = np.array(sizes)[falling], errors[falling]
            rate = -np.polyfit(2 * n, np.log(beta), 1, w=np.sqrt(beta / (1 - beta)))[0]
            print(f"  {threshold}, w = {bandwidth}: decay {rate:.4f} per observation, D* = {exponent:.4f}")
    n = np.array([10, 34])
    panels["permutation"].plot(n, np.exp(-2 * (n - 10) * exponent), "k--", label="slope D*")
    for threshold, axes in panels.items():
        axes.set(yscale="log", xlabel="n = m", ylabel="type-II error", title=f"{threshold} threshold")


def blobs(n, rng):
    """A 3 × 3 grid of normals; in the second sample each has correlation (ε−1)/(ε+1), with ε = 6."""
    root = np.linalg.cholesky([[1, 5 / 7], [5 / 7, 1]])
    x, y = 10 * rng.integers(3, size=(2, n, 2))
    return x + rng.standard_normal((n, 2)), y + rng.standard_normal((n, 2)) @ root.T


def grid(figure, effort):
    axes, trials = figure.subplots(), round(200 * effort)
    widths = 4.0 ** np.arange(-3, 5)
    for n in (360, 540, 720):
        tests = (partial(paper_test, bandwidth=w, estimator="unbiased") for w in widths)
        show(axes, f"n = m = {n}", widths, [misses(partial(blobs, n), test, trials) for test in tests])
    for share in (0.25, 0.5):
        rng = np.random.default_rng(0)
        width = np.median([trained(*blobs(720, rng), share) for _ in range(trials)])
        error = misses(partial(blobs, 720), partial(trained_test, share=share, estimator="unbiased"), trials)
        show(axes, f"trained on {share:.0%} of 720", [width], [error], "*")
        axes.lines[-1].set_markersize(10)
    axes.set(xscale="log", xlabel="bandwidth w", ylabel="type-II error")


def mixtures(n, rng):
    centres = rng.uniform(0, 10, 5)
    moved = centres + rng.standard_normal(5)
    return rng.choice(centres, n) + rng.standard_normal(n), rng.choice(moved, n) + rng.standard_normal(n)


def mixture(figure, effort):
    (by_size, by_width), trials = figure.subplots(1, 2), round(500 * effort)
    sizes, widths = (20, 60, 100, 200, 300), 4.0 ** np.arange(-3, 5)
    tests = {f"w = {w}": partial(paper_test, bandwidth=w) for w in (1, 2)}
    tests |= {f"trained on {share:.0%}": partial(trained_test, share=share) for share in (0.25, 0.5)}
    for label, test in tests.items():
        show(by_size, label, sizes, [misses(partial(mixtures, n), test, trials) for n in sizes])
    for n in (60, 80):
        errors = [misses(partial(mixtures, n), partial(paper_test, bandwidth=w), trials) for w in widths]
        show(by_width, f"n = m = {n}", widths, errors)
    by_size.set(xlabel="n = m", ylabel="type-II error")
    by_width.set(xscale="log", xlabel="bandwidth w")


def spheres(figure, effort):
    law_axes, gap_axes = figure.subplots(1, 2)
    sizes, values, rng = (10, 30, 100, 300, 1000, 3000), np.arange(6), np.random.default_rng(0)
    for k, spread in ((1, 1.0), (1, 0.5), (2, 1.0), (2, 0.5)):
        densities = tuple(lambda x, s=s: norm.pdf(x, scale=s).prod(axis=1) for s in (1.0, spread))
        law, gaps = sphere_law(values, dimension=k, densities=densities), []
        for n in sizes:
            samples = rng.standard_normal((max(round(100_000 * effort / n), 1), 2, n, k))
            counts = [sphere_test(x, spread * y, radius=0.5, permutations=19).counts for x, y in samples]
            shares = np.mean(np.concatenate(counts)[:, None] == values, axis=0)
            gaps.append(np.abs(shares - law).max())
        label = f"k = {k}, " + ("g = f" if spread == 1 else "g half as wide")
        show(law_axes, label, values, law, "-")
        law_axes.plot(values, shares, "o", markersize=4, color=law_axes.lines[-1].get_color())
        show(gap_axes, label, sizes, gaps)
    law_axes.set(yscale="log", xlabel="r", ylabel="Q(r), and the counts at n = 3000")
    gap_axes.set(xscale="log", yscale="log", xlabel="n = m", ylabel="largest gap from Q")


def main():
    experiments = {experiment.__name__: experiment for experiment in (decay, grid, mixture, spheres)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("docs"))
    parser.add_argument("--effort", type=float, default=1.0, help="the share of the paper's trials to run")
    parser.add_argument("--parts", default=",".join(experiments))
    options = parser.parse_args()
    for name in options.parts.split(","):
        print(name)
        figure = Figure(figsize=(8, 3.2), layout="constrained")
        experiments[name](figure, options.effort)
        for axes in figure.axes:
            axes.legend(fontsize=8)
            axes.grid(alpha=0.3)
        figure.savefig(options.out / f"papers-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
