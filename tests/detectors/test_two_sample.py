from functools import partial

import numpy as np
import pytest

from detectors import change_bound, change_test, mmd_test, sphere_test, two_sample_bound
from tests.detectors import offline_naive as naive


def samples(n, m, shift=0.0, fields=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, fields)), rng.normal(shift, size=(m, fields))


@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
def test_mmd_equals_its_formula_across_blocks_and_far_from_the_origin(estimator, kernel):
    x, y = (1e6 + side for side in samples(330, 270, 0.3))
    result = mmd_test(x, y, bandwidth=2.5, kernel=kernel, estimator=estimator, permutations=19)
    assert result.statistic == pytest.approx(getattr(naive, estimator)(x, y, 2.5, kernel), rel=1e-8)


@pytest.mark.parametrize(
    ("test", "statistic"),
    [
        (partial(mmd_test, bandwidth=2), partial(naive.biased, w=2)),
        (partial(mmd_test, bandwidth=1e7), partial(naive.biased, w=1e7)),
        (partial(mmd_test, bandwidth=2, threshold="spectrum"), partial(naive.biased, w=2)),
        (partial(mmd_test, bandwidth=2, estimator="unbiased"), partial(naive.unbiased, w=2)),
        (
            partial(mmd_test, bandwidth=2, estimator="unbiased", threshold="spectrum"),
            partial(naive.unbiased, w=2),
        ),
        (partial(mmd_test, bandwidth=[1, 4]), lambda x, y: max(naive.biased(x, y, w) for w in (1, 4))),
        (partial(sphere_test, radius=0.7), lambda x, y: np.mean(naive.sphere_counts(x, y, 0.7) == 0)),
    ],
)
def test_pvalues_match_plain_permutation(test, statistic):
    x, y = samples(15, 30, 0.1, fields=2)
    expected = naive.permutation_pvalue(statistic, x, y, 1500, seed=1)
    assert 0.05 < expected < 0.95
    assert test(x, y, permutations=4999).pvalue == pytest.approx(expected, abs=0.05)


def test_a_run_of_sentinel_values_does_not_spoil_the_other_distances():
    x, y = samples(400, 400)
    x[:200] = 2.0**40
    assert mmd_test(x, y, bandwidth=3).statistic == pytest.approx(naive.biased(x, y, 3), rel=1e-3)


def test_each_bound_is_the_papers_and_its_pvalue_is_where_it_starts_to_reject():
    x, y = samples(300, 300, 3.0)
    expected = {"biased": two_sample_bound(300, 300), "unbiased": 4 / np.sqrt(300) * np.sqrt(np.log(20))}
    for estimator, bound in expected.items():
        test = partial(mmd_test, x, y, bandwidth=10, threshold="bound", estimator=estimator)
        assert test().threshold == pytest.approx(bound)
        assert test(alpha=1.01 * test().pvalue).reject
        assert not test(alpha=0.99 * test().pvalue).reject


@pytest.mark.parametrize("test", [mmd_test, sphere_test])
def test_a_sampled_pvalue_is_never_zero(test):
    assert test(*samples(80, 80, 10), permutations=99).pvalue == 0.01


@pytest.mark.parametrize("test", [mmd_test, sphere_test, lambda x, y: change_test(np.vstack([x, y]))])
def test_constant_samples_do_not_differ(test):
    assert not test(np.ones((30, 2)), np.ones((30, 2))).reject


@pytest.mark.parametrize("test", [mmd_test, sphere_test])
def test_ties_keep_the_level_and_the_power(test):
    rng = np.random.default_rng(0)
    verdicts = [test(*rng.poisson(0.5, (2, 50)), permutations=99, rng=rng).reject for _ in range(200)]
    assert np.mean(verdicts) < 0.09
    assert test(rng.random(400) < 0.1, rng.random(400) < 0.9).reject


def test_fields_are_scaled_unless_a_number_is_given():
    x, y = samples(100, 100, [2, 0], fields=2)
    x, y = x * [1, 1e6], y * [1, 1e6]
    assert mmd_test(x, y).reject
    assert not mmd_test(x, y, bandwidth=1e12).reject


def test_a_trained_bandwidth_sees_fine_structure_that_the_median_misses():
    rng = np.random.default_rng(0)
    x, y = 10 * rng.integers(5, size=(2, 400)) + rng.normal(size=(2, 400)) * [[1], [0.3]]
    assert mmd_test(x, y, bandwidth="trained").reject
    assert not mmd_test(x, y).reject


@pytest.mark.parametrize("radius", [0.5, 0.9])
def test_sphere_counts_equal_their_definition(radius):
    x, y = samples(120, 200)
    assert sphere_test(x, y, radius=radius).counts.tolist() == naive.sphere_counts(x, y, radius).tolist()


def test_change_test_by_bound_is_theorem_6():
    z = np.vstack(samples(170, 130, 2.0))
    discrepancies = [naive.biased(z[:i], z[i:], 6) for i in range(150, 191)]
    result = change_test(z, search=(150, 190), bandwidth=6, threshold="bound")
    assert result.statistic == pytest.approx(max(discrepancies), rel=1e-9)
    assert result.change_index == 150 + np.argmax(discrepancies) == 170
    assert result.threshold == change_bound(300, 150, 190)


def test_change_test_pvalues_match_plain_permutation():
    def statistic(x, y):
        z = np.vstack([x, y])
        return max(naive.biased(z[:i], z[i:], 4) ** 2 * i * (30 - i) for i in range(12, 19))

    x, y = samples(15, 15, 0.3)
    expected = naive.permutation_pvalue(statistic, x, y, 600, seed=1)
    result = change_test(np.vstack([x, y]), search=(12, 18), bandwidth=4, threshold="permutation")
    assert result.pvalue == pytest.approx(expected, abs=0.06)


def test_change_test_by_spectrum_agrees_with_permutation_across_blocks():
    z = np.vstack(samples(300, 300))
    spectrum, permutation = (change_test(z, threshold=how) for how in ("spectrum", "permutation"))
    assert spectrum.threshold == pytest.approx(permutation.threshold, rel=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: mmd_test(x, y, alpha=0.0001), "cannot resolve alpha=0.0001: use at least 9999"),
        (lambda x, y: sphere_test(x, y, permutations=10), "cannot resolve"),
        (lambda x, y: change_test(x, permutations=10), "cannot resolve"),
        (lambda x, y: mmd_test(x, y, estimator="unbiased", threshold="bound"), "equal sizes, not 20 and 30"),
        (lambda x, y: mmd_test(x, y[:, :2]), "x has 3 columns and y has 2"),
        (lambda x, y: mmd_test(x, y[:1]), "y is too short"),
        (lambda x, y: mmd_test(x * [1, np.nan, 1], y), "x holds nan in row 0, column 1"),
        (lambda x, y: sphere_test(x, 1e200 * y), "values must be below 1e"),
        (lambda x, y: mmd_test(x, y, bandwidth=0), "bandwidth must be a positive"),
        (lambda x, y: mmd_test(x, y, bandwidth="trained", train_share=1), "train_share=1"),
        (lambda x, y: mmd_test(x, y, kernel="rbf"), "kernel must be one of 'gaussian', 'laplace'"),
        (lambda x, y: sphere_test(x, y, radius=2), "radius is a share"),
        (lambda x, y: change_test(x, search=(5, 20)), "1 < a <= b < n"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*samples(20, 30))
