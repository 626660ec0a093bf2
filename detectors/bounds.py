"""Distribution-free thresholds for a kernel with 0 ≤ k ≤ K, on independent observations."""

from math import log, sqrt


def change_bound(n: int, a: int, b: int, *, alpha: float = 0.05, kernel_max: float = 1.0) -> float:
    """γ_n of Theorem 6, for the largest d_k over the splits a ≤ i ≤ b of n observations.

    γ_n = √(2K/a) + √(2K/b) + √(2Kn·log(2n/α)/c), where c = min(a(n−a), b(n−b)).

    >>> round(change_bound(1000, 100, 900), 4)
    0.6738
    """
    check_alpha(alpha)
    if not 1 < a <= b < n:
        raise ValueError(f"the splits must satisfy 1 < a <= b < n, not a={a}, b={b}, n={n}")
    c = min(a * (n - a), b * (n - b))
    return sqrt(2 * kernel_max) * (sqrt(1 / a) + sqrt(1 / b) + sqrt(n * log(2 * n / alpha) / c))


def two_sample_bound(n: int, m: int, *, alpha: float = 0.05, kernel_max: float = 1.0) -> float:
    """γ_{n,m} of Eq. (1), for d_k between samples of n and m observations.

    γ_{n,m} = (√(K/m) + √(K/n))·(2 + √(2·log(2/α))).

    >>> round(two_sample_bound(100, 100), 4)
    0.9432
    """
    check_alpha(alpha)
    if min(n, m) < 1:
        raise ValueError(f"both samples need an observation, not n={n}, m={m}")
    return (sqrt(kernel_max / m) + sqrt(kernel_max / n)) * (2 + sqrt(2 * log(2 / alpha)))


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie strictly between 0 and 1, not {alpha}")
