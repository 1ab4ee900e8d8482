"""DIC, WAIC and leave-one-out cross-validation, under the likelihood that was sampled.

For a calibrated posterior that is the ALD margins with the copula of fixed ranks, at the unscaled draws.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from copmodels.engine.likelihood import Snapshot
from copmodels.engine.objective import Objective
from copmodels.models.suqr.importance import leave_one_out
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

# Log-likelihoods held at once, which bounds memory whatever the rows and draws.
HELD_VALUES = 2_000_000
# Large samples use only as many draws as make this many log-likelihoods, but no fewer than the second.
ALL_VALUES, LEAST_DRAWS = 10_000_000, 1000
# Above this Pareto k, importance sampling cannot stand in for refitting without the row.
RELIABLE_K = 0.7


class SampledLikelihood:
    """The rows' log-likelihoods under `draws` (chains, draws, coefficients), with the ranks of `start`."""

    def __init__(self, start: Snapshot, draws: np.ndarray) -> None:
        self.start, self.draws = start, draws
        stride = draws[..., 0].size // max(LEAST_DRAWS, ALL_VALUES // start.data.nobs)
        # Draws come in mirrored pairs, so an odd stride takes both sides.
        self.thinned = draws[:, :: max(1, stride - 1 + stride % 2)]

    def _on_rows(self, rows: slice) -> Objective:
        ranks = {j: span.indexed(lambda array: array[:, rows]) for j, span in self.start.ranks.items()}
        return self.start.likelihood.on_rows(rows).joint(self.start.data.on_rows(rows), ranks)

    def in_every_draw(self) -> np.ndarray:
        """Return the rows' log-likelihoods without any thinning, with shape (chains, draws, rows)."""
        whole, done = np.empty((*self.draws.shape[:2], self.start.data.nobs)), 0
        for block in self._blocks(self.draws):
            whole[..., done : (done := done + block.shape[2])] = block
        return whole

    def pointwise(self) -> Iterator[np.ndarray]:
        """Yield the rows' log-likelihoods in the thinned draws, in blocks of shape (chains, draws, rows)."""
        return self._blocks(self.thinned)

    def _blocks(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        # A chain that stays where it is needs no second evaluation.
        distinct, copies = np.unique(draws.reshape(-1, draws.shape[2]), axis=0, return_inverse=True)
        for rows in slices(self.start.data.nobs, max(HELD_VALUES // draws[..., 0].size, 1)):
            yield self._on_rows(rows).rows(distinct)[copies.reshape(draws.shape[:2])]

    def _natural_mean(self) -> np.ndarray:
        """Return the posterior mean, taken on the natural scale for each parameter that is constant."""
        likelihood, mean = self.start.likelihood, self.draws.mean(axis=(0, 1))
        for predictor, columns in zip(likelihood.predictors, likelihood.columns):
            if predictor.is_constant:
                parameter = predictor.parameter
                mean[columns] = parameter.to_predictor(
                    parameter.from_predictor(self.draws[..., columns]).mean()
                )
        return mean

    @quiet
    def deviance_criteria(self) -> dict[str, float]:
        """Return ``dic`` and ``waic``, as deviances, and their charges ``p_dic`` and ``p_waic``."""
        average = predictive = variance = 0.0
        for block in self.pointwise():
            flat = block.reshape(-1, block.shape[2])
            average += flat.mean(axis=0).sum()
            predictive += (special.logsumexp(flat, axis=0) - np.log(len(flat))).sum()
            variance += flat.var(axis=0, ddof=1).sum()
        charge = 2 * (self.start.whole()(self._natural_mean()[None], order=0).value[0] - average)
        found = {
            "dic": charge - 2 * average,
            "p_dic": charge,
            "waic": 2 * (variance - predictive),
            "p_waic": variance,
        }
        return {name: float(value) for name, value in found.items()}

    @quiet
    def leave_one_out(self, index: pd.Index) -> pd.DataFrame:
        """Return each row's ``elpd_loo``, ``pareto_k`` and ``p_loo``, by smoothed importance sampling."""
        blocks = [leave_one_out(block.reshape(-1, block.shape[2]).T.copy()) for block in self.pointwise()]
        return pd.DataFrame(np.vstack(blocks), index, ["elpd_loo", "pareto_k", "p_loo"])


def loo_totals(rows: pd.DataFrame) -> pd.Series:
    """Return the totals of the rows' leave-one-out figures, with the error of the first and the largest k."""
    elpd = rows["elpd_loo"]
    totals = {"elpd_loo": elpd.sum(), "se": elpd.std() * np.sqrt(len(rows)), "p_loo": rows["p_loo"].sum()}
    return pd.Series(totals | {"looic": -2 * elpd.sum(), "pareto_k": rows["pareto_k"].max()})


def unreliable_rows(rows: pd.DataFrame) -> int:
    """Count the rows whose leave-one-out figures cannot be trusted."""
    return int((rows["pareto_k"] > RELIABLE_K).sum())
