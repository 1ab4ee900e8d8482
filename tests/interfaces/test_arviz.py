"""Posteriors as ArviZ holds them, in whichever version is installed."""

import warnings

import numpy as np
import pytest
from three_models import DATA

import copmodels as cm
from copmodels.models.suqr import criteria

with warnings.catch_warnings(action="ignore"):
    import arviz


def test_names_with_a_slash():
    results = cm.suqr("I(water / 2) + support ~ log(lifeexp/100)", DATA).fit(rng=0)
    exported = results.to_arviz()
    names = [name.replace("÷", "/") for name in exported.posterior.data_vars]
    assert names == list(results.params.index)
    found = [float(value) for value in arviz.rhat(exported).data_vars.values()]
    assert found == pytest.approx(list(results.diagnostics()["rhat"]))
    np.testing.assert_array_equal(list(exported.observed_data.data_vars.values()), results.endog.T)


def test_each_log_likelihood_belongs_to_the_draw_of_its_number(monkeypatch):
    # As in a large sample, whose own criteria use only some of the draws.
    monkeypatch.setattr(criteria, "ALL_VALUES", 1)
    monkeypatch.setattr(criteria, "LEAST_DRAWS", 100)
    monkeypatch.setattr(criteria, "HELD_VALUES", 20_000)
    with warnings.catch_warnings(action="ignore", category=cm.FitWarning):
        results = cm.suqr("water + support ~ lifeexp", DATA).fit("joint", draws=300, chains=4, rng=0)
    rows = results.to_arviz().log_likelihood["rows"]
    assert rows.shape == (4, 300, 41)
    for chain, draw in ((0, 1), (3, 299)):
        expected = results.model.loglikeobs(results.draws.loc[chain, draw])
        np.testing.assert_allclose(rows.sel(chain=chain, draw=draw), expected, atol=1e-8)
    assert np.isfinite(arviz.loo(results.to_arviz(), pointwise=True).pareto_k).any()
