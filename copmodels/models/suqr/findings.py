"""What the report of a Bayesian quantile regression says."""

from functools import cached_property

import pandas as pd

from copmodels.fitted.fit import Fit
from copmodels.inference.findings import ConditionalFindings, Refusal, attempt
from copmodels.models.suqr.posterior import Posterior

# Leave-one-out holds a value for each row in each draw.
MAX_LEFT_OUT_ROWS = 5000


class PosteriorFindings(ConditionalFindings):
    """What is reported of a posterior."""

    model: Posterior

    def maximum(self) -> Fit:
        return self.model.two_stage_fit()

    @cached_property
    def left_out(self) -> pd.DataFrame | Refusal:
        """Each row's leave-one-out figures."""
        if self.spec.nobs > MAX_LEFT_OUT_ROWS:
            return Refusal(f"It is slow beyond {MAX_LEFT_OUT_ROWS:,} rows; loo() gives it.")
        return attempt(lambda: self.model.left_out)
