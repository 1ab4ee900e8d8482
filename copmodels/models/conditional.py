"""Results that model responses given covariates: prediction, dependence and diagnostics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Seed, as_list, checked_count, checked_level, generator
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.formula.source import DataLike
from copmodels.inference import diagnostics
from copmodels.inference.goodness import goodness_of_fit
from copmodels.inference.hypotheses import smooth_tests, term_tests
from copmodels.margins import Observed
from copmodels.models.effects import Effects, EffectsOf
from copmodels.models.frames import ResultFrame
from copmodels.models.plots import PlottedResults
from copmodels.models.results import Fitted
from copmodels.predict.dependence import read_pair
from copmodels.predict.given import Given
from copmodels.predict.prediction import (
    Levels,
)
from copmodels.predict.residuals import residuals
from copmodels.predict.scenario import Scenario
from copmodels.predict.selected import as_selected
from copmodels.predict.simulation import draw
from copmodels.repetition import Repetition
from copmodels.sizes import require_within


def predicted_at(
    spec: Specification,
    params: ArrayLike,
    new: DataLike | None,
    which: str | None = None,
    q: Levels = None,
    given: Given = None,
) -> pd.DataFrame:
    """Return the predictions of a specification at any named coefficients."""
    model = FittedModel(spec, spec.coordinates.read(params))
    return EffectsOf(model, model.uncertainty).predict(new, which, q, given)


class ConditionalResults(Effects, PlottedResults[Fitted]):
    """Results of a model of the responses given covariates."""

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        return self._fit, self._fit.uncertainty

    def _maximum(self) -> Fit:
        """Return the fit whose replicates the tests of fit use."""
        raise NotImplementedError

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The default predictions for the rows of the fit."""
        return self.predict()

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each smooth."""
        return smooth_tests(self._fit)["edf"]

    def simulate(
        self, new: DataLike | None = None, reps: int | None = None, rng: Seed = None
    ) -> pd.DataFrame:
        """Draw the responses from the fitted model, before any censoring.

        A selected response is NaN where its drawn condition fails. With ``within``, a group's rows are drawn
        together, so new rows need that column, and that of ``time``.

        Parameters
        ----------
        new : DataFrame or mapping, optional
        reps : int, optional
            Draws for each row. If given, the index gains a first level ``rep``.
        rng : int or Generator, optional
        """
        scenario, count = (
            Scenario(self._fit, new),
            1 if reps is None else checked_count(reps, "reps for each row"),
        )
        sizes = count, max(scenario.size, 1), len(scenario.spec.responses)
        require_within("simulated values", *sizes, remedy="Lower reps, or simulate fewer rows at a time.")
        draws = as_selected(scenario.spec, list(map(Observed, draw(scenario, generator(rng), count))))
        index = scenario.index
        if reps is not None:
            rows = scenario.index[np.tile(np.arange(scenario.size), count)]
            levels = [rows.get_level_values(level) for level in range(rows.nlevels)]
            index = pd.MultiIndex.from_arrays(
                [np.repeat(np.arange(count), scenario.size), *levels], names=["rep", *rows.names]
            )
        columns = {
            response.name: response.decoded(y.values.ravel())
            for response, y in zip(scenario.spec.coded, draws)
        }
        return pd.DataFrame(columns, index)

    def _term_tests(self) -> pd.DataFrame:
        return term_tests(self._fit)

    def residuals(self, kind: str = "quantile", rng: Seed = 0) -> pd.DataFrame:
        """Return residuals, a column per response.

        Parameters
        ----------
        kind : {"quantile", "cox_snell", "pit", "pearson", "response"}
            Under the model the first three are standard normal, unit exponential and uniform. The last
            two are NaN in censored rows.
        rng : int or Generator
            Spreads discrete and censored rows over their intervals.
        """
        return residuals(self._fit, kind, rng)

    def residual_trends(self, rng: Seed = 0) -> ResultFrame:
        """Test each response's quantile residuals, and their spread, against each covariate."""
        note = "Kendall's tau for numbers, and the Kruskal-Wallis test for factors."
        if not all(margin.is_point(self._fit.spec.data) for margin in self._fit.spec.likelihood.margins):
            note += " Residuals of discrete or censored rows are drawn at random, so try another rng."
        if not self._fit.assumes_independent_rows:
            note += " The p-values take the rows to be independent, and so may be too small here."
        return ResultFrame.of(
            diagnostics.residual_trends(self._fit, rng), "Residuals against covariates", [note]
        )

    def tail_probabilities(
        self, levels: Sequence[float] = (0.05, 0.1, 0.25), pair: Sequence[str] | None = None, rng: Seed = 0
    ) -> ResultFrame:
        """Compare the share of rows in which a pair of responses are both in a tail with its fitted value."""
        levels = [checked_level(level, "Each of levels") for level in as_list(levels)]
        note = "lower and upper bound the share that the model gives in 95% of samples."
        return ResultFrame.of(
            diagnostics.tail_probabilities(self._fit, levels, read_pair(self._fit.spec, pair), rng),
            "Joint tails",
            [note],
        )

    def local_tau(
        self,
        covariate: str | ArrayLike,
        bins: int | None = None,
        pair: Sequence[str] | None = None,
        rng: Seed = 0,
    ) -> ResultFrame:
        """Return Kendall's tau of a pair's residuals in groups of a covariate, beside the fitted tau."""
        spec, bins = self._fit.spec, None if bins is None else checked_count(bins, "bins")
        positions, column = read_pair(spec, pair), spec.sample.align(covariate, "the covariate")
        return ResultFrame.of(
            diagnostics.local_tau(self._fit, column, bins, positions, rng), "Local Kendall's tau"
        )

    def gof(
        self, reps: int = 999, rng: Seed = None, n_jobs: int | None = None, progress: bool | None = None
    ) -> ResultFrame:
        """Test the fit of each margin and of the copula, by a parametric bootstrap that refits both.

        It cannot afford a posterior for each replicate, so for SUQR the data and the replicates alike are
        fitted in two stages, and the margins are tested only under the joint posterior.

        Parameters
        ----------
        reps : int
            Replicates. With 0, only the statistics are computed.
        rng : int or Generator, optional
        n_jobs : int, optional
            Workers, as in joblib. The draws do not depend on it.
        progress : bool, optional
            Whether to show a progress bar.

        Returns
        -------
        DataFrame
            ``statistic`` and ``pvalue``. A margin's rows are ``ks(y)``, ``ad(y)`` and ``cvm(y)``, and the
            copula's are ``cvm``, ``ad`` and ``kendall``.
        """
        repetition = Repetition(reps, rng, n_jobs, progress).within_limits(self._fit.spec.footprint)
        found = goodness_of_fit(self._maximum(), repetition)
        return ResultFrame.of(found.with_attrs(), "Goodness of fit")
