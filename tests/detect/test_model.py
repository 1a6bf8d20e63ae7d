import numpy as np
import pytest

from flowminer.detect import model


def pages_among(evidence, threshold):
    """How often the sum reaches the threshold, starting afresh each time."""
    total, pages = 0.0, 0
    for more in evidence.tolist():
        total = max(0.0, total + more)
        if total >= threshold:
            total, pages = 0.0, pages + 1
    return pages


def negative_binomial(rng, mean, dispersion, size):
    return (
        rng.poisson(mean, size)
        if dispersion == 1
        else rng.negative_binomial(mean / (dispersion - 1), 1 / dispersion, size)
    )


@pytest.mark.parametrize("kind", ["surge", "drop"])
@pytest.mark.parametrize(("mean", "dispersion"), [(0.5, 1), (3, 1), (3, 4), (40, 25)])
def test_quiet_counts_page_no_more_often_than_the_threshold_promises(kind, mean, dispersion):
    seen = negative_binomial(np.random.default_rng(1), mean, dispersion, 300_000)
    evidence = model.count_evidence(kind, seen, np.full(len(seen), mean), 0.0, 2.5, dispersion)
    rates = [pages_among(evidence, threshold) / len(seen) for threshold in (3, 5, 7)]
    assert all(rate <= np.exp(-threshold) for rate, threshold in zip(rates, (3, 5, 7), strict=True))
    assert rates[0] > rates[1] > 0, "nor is the promise empty"


@pytest.mark.parametrize(("flows", "usual"), [(1, 0.1), (5, 0.1), (20, 0.02)])
def test_quiet_slow_shares_page_no_more_often_than_the_threshold_promises(flows, usual):
    slow = np.random.default_rng(2).binomial(flows, usual, 300_000)
    evidence = model.share_evidence(slow, np.full(len(slow), flows), usual, 6)
    assert all(0 < pages_among(evidence, threshold) / len(slow) <= np.exp(-threshold) for threshold in (3, 5, 7))


@pytest.mark.parametrize("dispersion", [1, 10])
@pytest.mark.parametrize("factor", [1.8, 2.5, 4])
def test_evidence_changes_sign_near_the_factor(factor, dispersion):
    expected = np.full(2, 1000.0)
    surge = model.count_evidence("surge", expected * factor * [0.9, 1.1], expected, 0.0, factor, dispersion)
    drop = model.count_evidence("drop", expected / factor * [1.1, 0.9], expected, 0.0, factor, dispersion)
    assert np.sign([*surge, *drop]).tolist() == [-1, 1, -1, 1]


def test_a_change_below_the_least_size_is_no_evidence():
    assert np.sign(model.count_evidence("surge", np.array([90.0, 110.0]), np.zeros(2), 100.0, 2.5)).tolist() == [-1, 1]


def test_the_sum_gives_the_onset_and_forgets_what_is_over():
    assert model.cusum(np.array([3.0, -9, -1, 10, 10, 10]), 25) == (25, 3)
    assert model.cusum(np.array([900.0, 900, -10, 2]), 25).evidence == 17


@pytest.mark.parametrize(("senders", "times_all", "steps"), [(1000, 0.5, 3), (1, 0.5, 12), (1, 25, 12), (1000, 25, 2)])
def test_the_cap_sets_how_long_a_gross_change_takes(senders, times_all, steps):
    (cap,) = model.caps_for(np.array([10.0]), 25, senders, times_all)
    assert np.ceil(25 / cap) == steps


def test_dispersion_is_measured_without_the_noise_of_sampling():
    rng = np.random.default_rng(3)
    sampled = 10 * rng.binomial(negative_binomial(rng, 500, 8, 20_000), 0.1)
    assert model.dispersion(sampled, np.full(len(sampled), 500.0), 9 * sampled) == pytest.approx(8, rel=0.1)
