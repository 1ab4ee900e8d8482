"""The priors' densities, against SciPy's and against their defining properties."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import copmodels as cm
from copmodels.copulas.unstructured import partial_correlations
from copmodels.engine.estimators import TWO_STAGES
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.models.suqr.priors import PriorDensity, prior_densities

DATA = pd.DataFrame(np.random.default_rng(0).normal(3, 2, (60, 6)), columns=["a", "b", "c", "d", "x", "z"])


def densities(formula, copula, prior=None):
    spec = cm.suqr(formula, DATA, copula=copula).spec
    return spec, prior_densities(
        spec, prior or cm.Prior(), TWO_STAGES.run(Fitter(spec.likelihood, spec.data, Optimiser()))
    )


def distribution(density, grid):
    area = integrate.cumulative_trapezoid(np.exp(density(grid[:, None], 0)[0]), grid, initial=0)
    return area / area[-1]


def test_a_stated_prior_is_normal_and_inverse_gamma():
    spec, parts = densities("a ~ x + z", "independence", cm.Prior([1, 2, 3], [4, 5, 6], 1.5, 0.5))
    params = np.random.default_rng(1).normal(size=(5, 4))
    expected = stats.norm([1, 2, 3], np.sqrt([4, 5, 6])).logpdf(params[:, :3]).sum(axis=1)
    expected += stats.invgamma(1.5, scale=0.5).logpdf(np.exp(params[:, 3])) + params[:, 3]
    assert np.ptp(PriorDensity.joined(parts)(params @ spec.coordinates.root.T, 0)[0] - expected) < 1e-9


@pytest.mark.parametrize("name", ["clayton", "gumbel90", "frank", "joe", "gaussian", "fgm", "plackett"])
def test_tau_is_uniform(name):
    spec, parts = densities("a + b ~ 1", name)
    eta = np.sinh(np.linspace(-1, 1, 4001) * (9 if name == "frank" else 3))
    tau = spec.copula.tau(spec.copula.parameters[0].from_predictor(eta[::100]))
    np.testing.assert_allclose(
        distribution(parts[-1], eta)[::100], (tau - tau[0]) / (tau[-1] - tau[0]), atol=1e-3
    )


def test_df_is_exponential():
    eta = np.linspace(-10, 7, 4001)
    found = distribution(densities("a + b ~ 1", "t")[1][-1], eta)
    np.testing.assert_allclose(found, stats.expon(scale=30).cdf(np.exp(eta)), atol=1e-4)


def test_a_correlation_matrix_is_uniform():
    rng, (first, second) = np.random.default_rng(2), np.triu_indices(4, 1)
    matrices = np.tile(np.eye(4), (40_000, 1, 1))
    matrices[:, first, second] = matrices[:, second, first] = rng.uniform(-1, 1, (len(matrices), 6))
    partials = partial_correlations(matrices[np.linalg.eigvalsh(matrices)[:, 0] > 1e-9])
    eta = np.linspace(-8, 8, 2001)
    for part, sample in zip(densities("a + b + c + d ~ 1", "gaussian")[1][-6:], partials):
        shares = np.interp(np.arctanh(sample), eta, distribution(part, eta))
        assert stats.kstest(shares, "uniform").pvalue > 0.005


@pytest.mark.parametrize("copula", ["frank", "t", "bb1"])
def test_the_gradient_is_the_slope(copula):
    spec, parts = densities("a + b ~ x | sigma(a) ~ z | theta ~ z", copula, cm.Prior(coef_var={"a:x": 2}))
    density, point = PriorDensity.joined(parts), np.random.default_rng(3).normal(size=(1, len(spec.names)))
    steps = 1e-6 * np.eye(point.size)
    slopes = (density(point + steps, 0)[0] - density(point - steps, 0)[0]) / 2e-6
    np.testing.assert_allclose(density(point, 1)[1][0], slopes, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"coef_var": 0},
        {"sigma_shape": -1},
        {"coef_mean": np.nan},
        {"coef_var": np.eye(2)},
        {"sigma_scale": "a"},
    ],
)
def test_bad_values_are_refused(options):
    with pytest.raises(cm.InputError, match=next(iter(options))):
        cm.Prior(**options)
