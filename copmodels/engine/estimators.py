"""Estimators. Each lists its stages, and all that fits, refits or measures a model follows that list."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from copmodels.engine.components import MarginComponent
from copmodels.engine.fitter import Estimate, Fitter
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.pair_stages import pair_stages
from copmodels.engine.stages import CopulaStage, JointStage, MarginStage, Stage


class Estimator(ABC):
    """A way to estimate the coefficients of a likelihood.

    Attributes
    ----------
    tag : str
        Its name for users and in saved files.
    title : str
    """

    tag: str
    title: str

    @abstractmethod
    def stages(self, likelihood: Likelihood) -> Sequence[Stage]:
        """Return the stages whose equations define the estimate, in order."""

    @abstractmethod
    def is_maximum(self, likelihood: Likelihood) -> bool:
        """Tell whether the estimate counts as one maximum of the whole likelihood."""

    @abstractmethod
    def gain(self, full: Snapshot, loglik: np.ndarray, null: Fitter, changed: Collection[int]) -> np.ndarray:
        """Fit a null that restricts the `changed` components, and return twice what it loses of `loglik`."""

    def warm_up(self, likelihood: Likelihood) -> Sequence[Stage]:
        """Return the stages that find a start for `stages`."""
        return []

    def run(self, fitter: Fitter, warm_up: bool = True) -> Estimate:
        """Run every stage on a fitter's samples."""
        likelihood = fitter.likelihood
        for stage in [*(self.warm_up(likelihood) if warm_up else ()), *self.stages(likelihood)]:
            stage.run(fitter)
        return fitter.estimate


class TwoStages(Estimator):
    """Inference functions for margins: each margin alone, and then the copula."""

    tag, title = "ifm", "two-stage (IFM)"

    def __init__(self, rough: bool = False) -> None:
        self.rough = rough

    def margin_stage(self, component: MarginComponent) -> Stage:
        """Return the stage of one margin."""
        return MarginStage(component, self.rough)

    def copula_stage(self, likelihood: Likelihood) -> Stage:
        """Return the stage of the copula."""
        return CopulaStage(likelihood, self.rough)

    def copula_stages(self, likelihood: Likelihood) -> Sequence[Stage]:
        """Return the stages that follow the margins': none, the copula's, or one for each pair of a vine."""
        if not likelihood.is_joined:
            return []
        return pair_stages(likelihood, self.rough) or [self.copula_stage(likelihood)]

    def stages(self, likelihood: Likelihood) -> Sequence[Stage]:
        """Return a stage for each margin, in order, and then the copula's."""
        return [*map(self.margin_stage, likelihood.margins), *self.copula_stages(likelihood)]

    def is_maximum(self, likelihood: Likelihood) -> bool:
        return len(likelihood.margins) == 1 and not likelihood.is_joined

    def gain(self, full: Snapshot, loglik: np.ndarray, null: Fitter, changed: Collection[int]) -> np.ndarray:
        """Add up each restricted stage's own gain, with the earlier stages at their full fit."""
        last = null.likelihood.dependence.position
        if null.likelihood.is_joined and last in changed:
            null.see(full.spans)
            if len(self.copula_stages(full.likelihood)) > 1:
                null.at.conditionals = full.conditionals
        for position, stage in enumerate(self.stages(null.likelihood)):
            if min(position, last) in changed:
                stage.run(null)
        return 2 * (loglik - null.estimate.loglik)[:, sorted(changed)].sum(axis=1)


class FullLikelihood(Estimator):
    """Maximum likelihood, from a rough two-stage estimate. Without a copula the margins stay apart."""

    tag, title = "fml", "full ML"

    def warm_up(self, likelihood: Likelihood) -> Sequence[Stage]:
        return TwoStages(rough=True).stages(likelihood) if likelihood.is_joined else []

    def stages(self, likelihood: Likelihood) -> Sequence[Stage]:
        return [JointStage(likelihood)] if likelihood.is_joined else TwoStages().stages(likelihood)

    def is_maximum(self, likelihood: Likelihood) -> bool:
        return True

    def gain(self, full: Snapshot, loglik: np.ndarray, null: Fitter, changed: Collection[int]) -> np.ndarray:
        return 2 * (loglik - self.run(null).loglik).sum(axis=1)


TWO_STAGES, FULL_LIKELIHOOD = TwoStages(), FullLikelihood()
ESTIMATORS: dict[str, Estimator] = {estimator.tag: estimator for estimator in (TWO_STAGES, FULL_LIKELIHOOD)}
