"""DIC, WAIC and leave-one-out cross-validation, under the likelihood that was sampled.

For a calibrated posterior that is the ALD margins with the copula of fixed ranks, at the unscaled draws.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from copmodels.engine.objective import Objective
from copmodels.engine.ranked import rank_spans
from copmodels.models.suqr.posterior import Posterior
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

# Log-likelihoods held at once, which bounds memory whatever the rows and draws.
HELD_VALUES = 2_000_000
# Large samples use only as many draws as make this many log-likelihoods, but no fewer than the second.
ALL_VALUES, LEAST_DRAWS = 10_000_000, 1000


def _thinned(posterior: Posterior) -> np.ndarray:
    raw = posterior.run.raw
    stride = raw[..., 0].size // max(LEAST_DRAWS, ALL_VALUES // posterior.spec.data.nobs)
    # Draws come in mirrored pairs, so an odd stride takes both sides.
    return raw[:, :: max(1, stride - 1 + stride % 2)]


def _by_rows(posterior: Posterior) -> Iterator[Objective]:
    """Yield the log-likelihood of successive blocks of rows."""
    spec, raw = posterior.spec, _thinned(posterior)
    ranks = rank_spans(spec.likelihood, spec.data, posterior.start)
    for rows in slices(spec.data.nobs, HELD_VALUES // raw[..., 0].size):

        def cut(array: np.ndarray, rows: slice = rows) -> np.ndarray:
            return array[:, rows]

        some, data = spec.likelihood.on_rows(rows), spec.data.on_rows(rows)
        yield some.joint(data, {j: span.indexed(cut) for j, span in ranks.items()})


def pointwise(posterior: Posterior) -> Iterator[np.ndarray]:
    """Yield the rows' log-likelihoods in blocks, each of shape (chains, draws, rows)."""
    raw = _thinned(posterior)
    # A chain that stays where it is needs no second evaluation.
    distinct, copies = np.unique(raw.reshape(-1, raw.shape[2]), axis=0, return_inverse=True)
    for objective in _by_rows(posterior):
        yield objective.rows(distinct)[copies.reshape(raw.shape[:2])]


def _natural_mean(posterior: Posterior) -> np.ndarray:
    """Return the posterior mean, taken on the natural scale for each parameter that is constant."""
    raw, likelihood = posterior.run.raw, posterior.spec.likelihood
    mean = raw.mean(axis=(0, 1))
    for predictor, columns in zip(likelihood.predictors, likelihood.columns):
        if predictor.constant:
            parameter = predictor.parameter
            mean[columns] = parameter.to_predictor(parameter.from_predictor(raw[..., columns]).mean())
    return mean


@quiet
def deviance_criteria(posterior: Posterior) -> dict[str, float]:
    """Return ``dic`` and ``waic``, as deviances, and their charges ``p_dic`` and ``p_waic``."""
    average = predictive = variance = 0.0
    for block in pointwise(posterior):
        flat = block.reshape(-1, block.shape[2])
        average += flat.mean(axis=0).sum()
        predictive += (special.logsumexp(flat, axis=0) - np.log(len(flat))).sum()
        variance += flat.var(axis=0, ddof=1).sum()
    mean = _natural_mean(posterior)[None]
    charge = 2 * (sum(objective.rows(mean).sum() for objective in _by_rows(posterior)) - average)
    found = {
        "dic": charge - 2 * average,
        "p_dic": charge,
        "waic": 2 * (variance - predictive),
        "p_waic": variance,
    }
    return {name: float(value) for name, value in found.items()}


@quiet
def leave_one_out(posterior: Posterior) -> pd.DataFrame:
    """Return each row's ``elpd_loo``, ``pareto_k`` and ``p_loo``, by Pareto-smoothed importance sampling."""
    from arviz_stats.base import array_stats

    blocks = [array_stats.loo(block, chain_axis=0, draw_axis=1) for block in pointwise(posterior)]
    return pd.DataFrame(np.hstack(blocks).T, posterior.spec.index, ["elpd_loo", "pareto_k", "p_loo"])
