import mpmath
import numpy as np
import pytest
from scipy import stats

from hcga_agents import lower_bound
from hcga_agents.stats import dirichlet
from hcga_agents.stats.mean_bounds import gaffke

RNG = np.random.default_rng(0)


def by_divided_differences(values, m):
    """P(Σ Dᵢxᵢ ≤ m) by the textbook formula, with enough digits to survive its cancellation."""
    with mpmath.workdps(400):
        x = [mpmath.mpf(float(value)) for value in values]
        terms = (
            (a - m) ** (len(x) - 1) / mpmath.fprod(a - b for b in x if b != a) for a in x if a > m
        )
        return float(1 - mpmath.fsum(terms))


@pytest.mark.parametrize("n", [1, 2, 7, 60])
@pytest.mark.parametrize("delta", [1e-6, 0.05, 0.6])
def test_gaffke_is_the_dirichlet_quantile(n, delta):
    samples = np.random.default_rng(n).beta(5, 2, n)
    level = by_divided_differences([0, *samples], lower_bound(samples, delta))
    assert level == pytest.approx(delta, rel=1e-6)
    assert level <= delta


@pytest.mark.parametrize(
    "samples",
    [
        RNG.beta(20, 3, 3000),
        RNG.beta(0.05, 5, 3000),
        0.9 + 1e-7 * RNG.random(3000),
        np.append(np.zeros(20), 0.8 + 1e-3 * RNG.random(3000)),
        np.append(RNG.random(20), 1e-6 * RNG.random(3000)),
        RNG.choice([0.2, 0.5, 1.0], 3000),
    ],
)
@pytest.mark.parametrize("delta", [1e-9, 0.05, 0.5])
def test_the_inversion_for_large_samples_agrees_with_the_recursion(samples, delta):
    m, values = lower_bound(samples, delta), np.sort(np.append(samples, 0))
    exact = dirichlet._race(values[values > m] - m, m - values[values < m])
    assert exact == pytest.approx(delta, rel=1e-5)
    assert dirichlet._invert(values - m) == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize(("n", "wins"), [(10, 3), (500, 499), (200_000, 150_000)])
def test_gaffke_is_clopper_pearson_on_two_points(n, wins):
    expected = stats.binomtest(wins, n, alternative="greater").proportion_ci(0.95).low
    samples = np.arange(n) < wins
    assert lower_bound(samples) == pytest.approx(expected, abs=1e-9)
    assert dirichlet.quantile(np.sort(np.append(samples, 0.0)), 0.05) == pytest.approx(expected)


def test_hand_worked_values():
    assert lower_bound([3.0] * 20, 0.1, (-1, 5)) == pytest.approx(-1 + 4 * 0.1 ** (1 / 20))
    samples = [0.2, 0.4, 0.9, 1.0] * 25
    assert lower_bound(samples, method="hoeffding") == pytest.approx(
        0.625 - np.sqrt(np.log(20) / 200)
    )
    t_test = stats.ttest_1samp(samples, 0, alternative="greater").confidence_interval(0.95)
    assert lower_bound(samples, method="student_t") == pytest.approx(t_test.low)
    band = np.sqrt(np.log(20) / 200)
    thomas = (0.2 * (0.5 - band) + 0.2 * (0.25 - band)) / 0.5
    assert lower_bound(samples, measure="cvar", alpha=0.5, method="thomas") == pytest.approx(thomas)
    pivot = 0.4 - (0.4 - 0.4 * gaffke(np.minimum(samples, 0.4) / 0.4, 0.05)) / 0.5
    assert lower_bound(samples, measure="cvar", alpha=0.5, pivot=0.4) == pytest.approx(pivot)


@pytest.mark.parametrize("n", [1, 28, 29, 46, 300])
def test_var_is_the_binomial_order_statistic(n):
    samples = np.sort(np.random.default_rng(n).random(n))
    k = np.sum(stats.binom.cdf(np.arange(n), n, 0.1) <= 0.05)
    assert lower_bound(samples, measure="var", alpha=0.1) == (samples[k - 1] if k else 0)


@pytest.mark.parametrize("method", ["gaffke", "betting", "hoeffding"])
@pytest.mark.parametrize("n", [1, 9, 60])
def test_mean_bounds_miss_at_most_delta_on_every_coin(method, n):
    bounds = np.array([lower_bound(np.arange(n) < k, method=method) for k in range(n + 1)])
    for p in np.linspace(0.01, 0.99, 99):
        assert stats.binom.pmf(np.flatnonzero(bounds > p), n, p).sum() <= 0.05


@pytest.mark.parametrize(("method", "survives"), [("betting", True), ("gaffke", False)])
def test_only_betting_survives_a_look_after_every_sample(method, survives):
    p, alive = 0.7, np.ones(1)  # the chance of each count of wins, with no false claim so far
    for n in range(1, 81):
        alive = np.convolve(alive, [1 - p, p])
        for k in np.flatnonzero(alive)[::-1]:
            if lower_bound(np.arange(n) < k, method=method) <= p:
                break
            alive[k] = 0
    assert (1 - alive.sum() <= 0.05) == survives


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "betting"},
        {"measure": "var", "alpha": 0.2},
        {"measure": "cvar", "alpha": 0.2},
    ],
)
def test_order_does_not_matter_and_bounds_close_in(options):
    samples = np.random.default_rng(0).random(50_000)
    bound = lower_bound(samples, **options)
    assert bound == lower_bound(np.sort(samples), **options)
    truth = {"var": 0.2, "cvar": 0.1}.get(options.get("measure"), 0.5)
    assert bound == pytest.approx(truth, abs=0.015)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([0.5, np.nan], {}, "sample 1 has the value nan"),
        ([0.5, 1.01], {}, r"1.01, which is not in the declared range \[0, 1\]"),
        ([], {}, "expected values"),
        ([[0.5]], {}, "certify_returns"),
        ([0.5], {"delta": 1}, r"delta must lie in \(0, 1\), got 1"),
        ([0.5], {"value_range": (-np.inf, 1)}, "needs the low end"),
        ([0.5], {"measure": "cvar"}, "need alpha"),
        ([0.5], {"method": "thomas"}, "unknown method"),
        ([0.5], {"measure": "cvar", "alpha": 0.1, "method": "pivot"}, "needs pivot="),
    ],
)
def test_bad_input(samples, options, message):
    with pytest.raises(ValueError, match=message):
        lower_bound(samples, **options)
