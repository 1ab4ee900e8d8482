"""The tests, bootstrap and validation behind the report of a path model."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from copmodels.fitted.uncertainty import Uncertainty
from copmodels.formula import Design
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.findings import Findings, Refusal, attempt
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.replicates import Size, slow_family
from copmodels.inference.schemes import resampling
from copmodels.models.path import adequacy, prediction, validation
from copmodels.models.path.fit import PathFit
from copmodels.models.path.specification import PathSpecification, covariate_design
from copmodels.models.path.structure import Pair
from copmodels.models.path.tables import Tables
from copmodels.repetition import Repetition

MAX_VALIDATED_ROWS = 20_000
FOLDS = 5
# Past this many pairs of responses without an arrow or a link, only the test of them all is given.
MOST_UNJOINED = 30


def path_size(groups: Sequence[PathSpecification]) -> Size:
    """Return the size of a path model of one or more groups."""
    first, rows = groups[0], sum(spec.nobs for spec in groups)
    return Size(rows, first.structure.size, "variables", slow_family(first.margins, first.chosen))


class PathFindings(Findings):
    """What is reported of a path model."""

    model: PathFit
    spec: PathSpecification

    @property
    def size(self) -> Size:
        return path_size([self.spec])

    @property
    def designs(self) -> list[Design]:
        return [covariate_design(self.spec.sample, code) for code in self.spec.diagram.covariates]

    @cached_property
    def bootstrap(self) -> Replicates | Refusal | None:
        """The bootstrap of the rows or their groups, if there are any replicates."""
        return attempt(Replicates, self.model, resampling(self.model), self.repetition) if self.reps else None

    def effects_by(self, uncertainty: Uncertainty) -> pd.DataFrame:
        """Return the effects on the outcome with their intervals, but for those fixed at zero."""
        table = Tables(self.model, uncertainty).effect_intervals(self.spec.structure.outcome, self.alpha)
        return table[(table["estimate"] != 0) | (table["se"] != 0)]

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The effects on the outcome, as the results give them."""
        return self.effects_by(self.model.uncertainty)

    @cached_property
    def omissions(self) -> TestResult | None:
        """The test of the paths that are left out, if there are any."""
        return adequacy.saturated_test(self.model) if self.spec.structure.restrictions else None

    @cached_property
    def indices(self) -> pd.Series:
        """The indices of fit."""
        return adequacy.fit_indices([self.model])

    @cached_property
    def unjoined(self) -> dict[Pair, pd.Series]:
        """The correlation in the data of each pair of residuals that the diagram takes to have none."""
        structure = self.spec.structure
        if not 0 < len(pairs := structure.unjoined) <= MOST_UNJOINED or not structure.restrictions:
            return {}
        frame = adequacy.left_over(self.model, pairs, self.alpha).frame(range(len(pairs)))
        return {pair: row for pair, (_, row) in zip(pairs, frame.iterrows())}

    @property
    def tables(self) -> Tables:
        """The frames, with intervals by the delta method."""
        return Tables(self.model, self.model.uncertainty)

    @cached_property
    def normality(self) -> pd.DataFrame:
        """The checks of the normality of least squares' residuals."""
        return validation.normality(self.model)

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
