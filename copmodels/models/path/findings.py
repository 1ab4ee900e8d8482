"""The tests, bootstrap and validation behind the report of a path model."""

from functools import cached_property

import pandas as pd

from copmodels.fitted.uncertainty import Uncertainty
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.findings import SHAPED_COST, Findings, Refusal, attempt
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.schemes import Pairs
from copmodels.models.path import prediction, validation
from copmodels.models.path.fit import PathFit, saturated_test
from copmodels.models.path.specification import PathSpecification
from copmodels.repetition import Repetition

MAX_VALIDATED_ROWS = 20_000
FOLDS = 5


class PathFindings(Findings):
    """What is reported of a path model."""

    model: PathFit
    spec: PathSpecification

    def work(self) -> float:
        # A replicate costs little more than its ranks, unless the copula has a shape to search for.
        return self.spec.count * self.spec.structure.size / 3 * (SHAPED_COST if self.spec.others else 1)

    @cached_property
    def bootstrap(self) -> Replicates | Refusal | None:
        """The bootstrap of the rows, if there are any replicates."""
        return attempt(Replicates, self.model, Pairs(), self.repetition) if self.reps else None

    @property
    def replicates(self) -> Replicates | None:
        """The bootstrap, if it ran."""
        return self.bootstrap if isinstance(self.bootstrap, Replicates) else None

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The effects on the outcome with their intervals, but for those that the diagram fixes at zero."""
        uncertainty: Uncertainty = self.replicates.uncertainty if self.replicates else self.model.uncertainty
        return self.model.effect_intervals(self.spec.structure.outcome, uncertainty, self.alpha).dropna()

    @cached_property
    def omissions(self) -> TestResult | None:
        """The test of the paths that are left out, if there are any."""
        return saturated_test(self.model) if self.spec.structure.restrictions else None

    @cached_property
    def normality(self) -> pd.DataFrame:
        """The checks of each variable's normality."""
        return validation.normality(self.spec)

    def residuals(self) -> pd.DataFrame:
        """Return the quantile residuals."""
        return prediction.residuals(self.model, "quantile")

    @cached_property
    def validation(self) -> pd.DataFrame | Refusal:
        """The cross-validation of the outcome."""
        if self.spec.nobs > MAX_VALIDATED_ROWS:
            return Refusal(f"It is slow beyond {MAX_VALIDATED_ROWS:,} rows; cross_validate() gives it.")
        outcome = self.spec.structure.outcome
        return attempt(validation.cross_validate, self.model, outcome, FOLDS, None, Repetition(1, self.seed))
