"""Each kind of covariance, against statsmodels and against estimating equations that are written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime
from support import PLAIN, simulate

import copmodels as cm

GROUPS = np.arange(200) // 5


@pytest.mark.parametrize(
    ("kind", "options"),
    [("nonrobust", {}), ("HC0", {}), ("cluster", {"groups": GROUPS}), ("HAC", {"maxlags": 3})],
)
def test_one_margin_has_the_errors_of_statsmodels(matrix, kind, options):
    y = np.random.default_rng(1).negative_binomial(2, 1 / (1 + np.exp(0.4 * matrix[:, 1])))
    data = pd.DataFrame(matrix[:, 1:], columns=["a", "b", "c"]).assign(y=y)
    found = cm.copreg("y ~ a + b + c", data, margins="poisson").fit(cov_type=kind, cov_kwds=options | PLAIN)
    expected = sm.Poisson(y, matrix).fit(
        disp=0, cov_type=kind, **({"cov_kwds": options | PLAIN} if options else {})
    )
    np.testing.assert_allclose(found.cov_params(), expected.cov_params(), rtol=1e-4, atol=1e-8)


def test_two_stages_have_the_sandwich_of_their_stacked_equations():
    data = simulate(["normal", "normal"], "gaussian", 200, 0)
    results = cm.copreg("y1 + y2 ~ x", data).fit(estimator="ifm", cov_type="HC0", cov_kwds=PLAIN)

    def scores(params):
        columns, z = [], []
        for y, (intercept, slope, log_sigma) in zip([data.y1, data.y2], params[:6].reshape(2, 3)):
            z.append(((y - intercept - slope * data.x) / np.exp(log_sigma)).to_numpy())
            columns += [z[-1], z[-1] * data.x, z[-1] ** 2 - 1]

        def density(eta):
            return stats.multivariate_normal.logpdf(
                np.transpose(z), cov=[[1, np.tanh(eta)], [np.tanh(eta), 1]]
            )

        return np.column_stack([*columns, (density(params[6] + 1e-4) - density(params[6] - 1e-4)) / 2e-4])

    params = results.params.to_numpy()
    bread = np.linalg.inv(approx_fprime(params, lambda p: scores(p).sum(axis=0), 1e-4, centered=True))
    expected = bread @ scores(params).T @ scores(params) @ bread.T
    np.testing.assert_allclose(results.cov_params(), expected, rtol=1e-3, atol=1e-7)
