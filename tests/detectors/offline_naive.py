"""The papers' formulas, slow and obvious."""

import numpy as np


def gram(x, y, w, kernel="gaussian"):
    norms = np.linalg.norm(x[:, None] - y[None], axis=2)
    return np.exp(-(norms**2 if kernel == "gaussian" else norms) / w)


def biased(x, y, w, kernel="gaussian"):
    return np.sqrt(
        gram(x, x, w, kernel).mean() + gram(y, y, w, kernel).mean() - 2 * gram(x, y, w, kernel).mean()
    )


def unbiased(x, y, w, kernel="gaussian"):
    within = sum(gram(z, z, w, kernel)[~np.eye(len(z), dtype=bool)].mean() for z in (x, y))
    return within - 2 * gram(x, y, w, kernel).mean()


def sphere_counts(x, y, radius):
    nearest = [np.sort(np.linalg.norm(x - point, axis=1))[1] for point in x]
    return np.array(
        [np.sum(np.linalg.norm(y - p, axis=1) < radius * d) for p, d in zip(x, nearest, strict=True)]
    )


def permutation_pvalue(statistic, x, y, draws, seed):
    rng, pooled, observed = np.random.default_rng(seed), np.concatenate([x, y]), statistic(x, y)
    null = [statistic(*np.split(rng.permutation(pooled), [len(x)])) for _ in range(draws)]
    return np.mean(np.array(null) >= observed - 1e-12)
