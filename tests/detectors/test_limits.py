import numpy as np
import pytest
from scipy.stats import entropy, multivariate_normal, norm

from detectors import density_exponent, discrete_exponent, normal_exponent, sphere_law, sphere_test


def test_the_discrete_exponent_is_the_infimum_that_defines_it():
    p, q = [0.2, 0.8], [0.7, 0.3]
    costs = [0.3 * entropy([r, 1 - r], p) + 0.7 * entropy([r, 1 - r], q) for r in np.linspace(0.4, 0.7, 301)]
    assert discrete_exponent(p, q, share=0.3) == pytest.approx(min(costs), abs=1e-6)
    assert discrete_exponent([1, 0], [0, 1]) == np.inf


def test_the_normal_exponent_equals_the_integral():
    p, q = multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]]), multivariate_normal([1, 0], [3, 0.5])
    closed = normal_exponent(p.mean, q.mean, cov_p=p.cov, cov_q=[3, 0.5], share=0.3)
    assert closed == pytest.approx(
        density_exponent(p.pdf, q.pdf, support=[(-15, 15)] * 2, share=0.3), rel=1e-5
    )


@pytest.mark.parametrize("spread", [1, 0.5])
def test_sphere_counts_follow_the_limit_law(spread):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6000, 2)), spread * rng.normal(size=(12000, 2))
    counts = sphere_test(x, y, radius=0.5, permutations=19).counts
    densities = tuple(multivariate_normal([0, 0], s**2).pdf for s in (1, spread))
    law = sphere_law(range(4), ratio=0.5, dimension=2, densities=densities)
    assert np.bincount(counts)[:4] / len(x) == pytest.approx(law, abs=0.015)
    assert np.allclose(law, sphere_law(range(4), ratio=0.5, dimension=2)) == (spread == 1)


def test_a_density_that_the_integration_misses_is_refused():
    with pytest.raises(ValueError, match="give a support"):
        density_exponent(norm(1e5, 1e-3).pdf, norm.pdf)
