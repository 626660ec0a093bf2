"""What the tests tend to as samples grow: the law Q of the sphere counts, and the error exponent D*."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

from detectors.compiled import Floats
from detectors.sphere import check_radius

Density = Callable[[Floats], ArrayLike]  # From points, one per row, to one value each.
Support = Sequence[tuple[float, float]]  # The range of each field; the ends may be infinite.

LINE = (-np.inf, np.inf)


def sphere_law(
    counts: ArrayLike,
    *,
    ratio: float = 1.0,
    dimension: int = 1,
    radius: float = 0.5,
    densities: tuple[Density, Density] | None = None,
    support: Support | None = None,
) -> Floats:
    """Q(r) = ∫ c·f²·g^r / (g + c·f)^(r+1) dx for each r of `counts`, where c = ratio / radius^dimension.

    It is the limit of P(S_i = r) when x has density f, y has density g and len(x)/len(y) is `ratio`.
    Without `densities`, f = g and Q is geometric: c / (1 + c)^(r+1).

    >>> sphere_law([0, 1, 2]).round(4).tolist()
    [0.6667, 0.2222, 0.0741]
    >>> sphere_law(0, densities=(lambda x: 2 * x, np.ones_like), support=[(0, 1)]).round(4).item()
    0.7012
    """
    r = np.asarray(counts)
    if np.any(r < 0) or np.any(r % 1):
        raise ValueError(f"counts must be whole numbers from 0, not {r}")
    if not (ratio > 0 and dimension >= 1):
        raise ValueError(f"ratio and dimension must be positive, not {ratio} and {dimension}")
    if support is not None and len(support) != dimension:
        raise ValueError(f"support has {len(support)} ranges, but dimension is {dimension}")
    check_radius(radius)
    volume = radius**dimension / ratio

    def integrand(f: Floats, g: Floats) -> Floats:
        empty = f / np.maximum(f + volume * g, np.finfo(float).tiny)
        return np.asarray(f * empty * (1 - empty) ** r.ravel())

    if densities is None:
        return integrand(np.ones(1), np.ones(1)).reshape(r.shape)
    return _integrate(integrand, densities, support or [LINE] * dimension).reshape(r.shape)


def discrete_exponent(p: ArrayLike, q: ArrayLike, *, share: float = 0.5) -> float:
    """D* = inf_R c·D(R‖P) + (1−c)·D(R‖Q) = −log Σ p^c·q^(1−c), where c = n/(n+m) is `share`.

    The chance that an optimal test misses P ≠ Q falls as exp(−(n+m)·D*).

    >>> round(discrete_exponent([0.5, 0.5], [0.1, 0.9]), 4)
    0.1116
    """
    _check_share(share)
    first, second = np.asarray(p, dtype=np.float64), np.asarray(q, dtype=np.float64)
    if first.shape != second.shape:
        raise ValueError(f"p and q must have one shape, not {first.shape} and {second.shape}")
    for name, law in (("p", first), ("q", second)):
        if np.any(law < 0) or not np.isclose(law.sum(), 1):
            raise ValueError(f"{name} must hold probabilities that sum to 1")
    return _exponent(np.sum(first**share * second ** (1 - share)))


def normal_exponent(
    mean_p: ArrayLike,
    mean_q: ArrayLike,
    *,
    cov_p: ArrayLike = 1.0,
    cov_q: ArrayLike = 1.0,
    share: float = 0.5,
) -> float:
    """D* = c(1−c)·δᵀΣ⁻¹δ/2 + log(|Σ| / (|Σ_P|^(1−c)·|Σ_Q|^c))/2, where Σ = (1−c)·Σ_P + c·Σ_Q.

    δ is the difference of the means. A covariance is a matrix, its diagonal, or one variance for all.

    >>> normal_exponent([0.25, 0.25], [1, 1])
    0.140625
    """
    _check_share(share)
    shift = np.atleast_1d(np.subtract(mean_p, mean_q, dtype=np.float64))
    first, second = (
        np.asarray(cov) if np.ndim(cov) == 2 else np.eye(len(shift)) * np.asarray(cov)
        for cov in (cov_p, cov_q)
    )
    for name, cov in (("cov_p", first), ("cov_q", second)):
        if cov.shape != (len(shift),) * 2 or not np.allclose(cov, cov.T) or np.linalg.eigvalsh(cov)[0] <= 0:
            raise ValueError(f"{name} must be a positive definite {len(shift)} × {len(shift)} matrix")
    mixed = (1 - share) * first + share * second
    volumes = np.linalg.slogdet([mixed, first, second])[1] @ [1, share - 1, -share]
    return float(share * (1 - share) * shift @ np.linalg.solve(mixed, shift) + volumes) / 2


def density_exponent(p: Density, q: Density, *, support: Support = (LINE,), share: float = 0.5) -> float:
    """D* = −log ∫ p^c·q^(1−c) dx, by adaptive cubature over `support`.

    >>> round(density_exponent(lambda x: 2 * x, np.ones_like, support=[(0, 1)]), 4)
    0.0589
    """
    _check_share(share)
    return _exponent(_integrate(lambda f, g: f**share * g ** (1 - share), (p, q), support)[0])


def _integrate(
    integrand: Callable[[Floats, Floats], Floats], densities: tuple[Density, Density], support: Support
) -> Floats:
    """Integrate both densities as well, since cubature can overlook a narrow or distant one."""

    def columns(points: Floats) -> Floats:
        f, g = (np.reshape(density(points), (len(points), 1)) for density in densities)
        return np.hstack([f, g, integrand(f, g)])

    result = scipy.integrate.cubature(columns, *np.transpose(support), rtol=1e-6, atol=1e-10)
    masses = result.estimate[:2]
    if not np.allclose(masses, 1, atol=1e-3):
        raise ValueError(
            f"the densities integrate to {masses.round(4)}, not 1: give a support that fits them"
        )
    return np.asarray(result.estimate[2:])


def _exponent(affinity: float) -> float:
    return max(0.0, -float(np.log(affinity))) if affinity > 0 else np.inf


def _check_share(share: float) -> None:
    if not 0 < share < 1:
        raise ValueError(f"share is n/(n+m), strictly between 0 and 1, not {share}")
