"""A response as its margin takes it, and the way back to the values that the user holds."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.errors import DataError, suggest
from copmodels.formula import Outcome
from copmodels.margins import Margin, Observed


def _require_matching_trials(outcome: Outcome, margin: Margin) -> None:
    needs_trials = any(parameter.is_given for parameter in margin.parameters)
    if needs_trials and outcome.trials is None:
        raise DataError(
            f"The {margin.name} margin needs the trials of {outcome.name!r}.",
            f"Write the response as trials({outcome.name}, n). For one trial in each row, write 'bernoulli'.",
        )
    if outcome.trials is not None and not needs_trials:
        raise DataError(
            f"{outcome.name!r} counts successes in trials, which the {margin.name} margin would ignore.",
            "Use the margin 'binomial' or 'beta_binomial'.",
        )


class CodedResponse:
    """One response, checked against its margin.

    Attributes
    ----------
    name : str
    outcome : Outcome
    margin : Margin
    levels : tuple or None
        The labels of its codes 0, 1, ..., if it has any.
    observed : Observed
        Its values or codes on every row of the sample.
    """

    def __init__(self, outcome: Outcome, margin: Margin) -> None:
        self.name, self.outcome = outcome.name, outcome
        values, self.levels = outcome.values, outcome.levels
        if margin.ordered and outcome.levels is None:
            levels = np.unique(values[outcome.seen])
            values, self.levels = np.searchsorted(levels, values) + 0.0 * values, tuple(levels.tolist())
        elif margin.ordered and len(outcome.levels or ()) > 2 and not outcome.ordered:
            raise DataError(
                f"The labels of {outcome.name!r} have no order. Give them one with "
                "pd.Categorical(values, categories=[...], ordered=True), or use numbers."
            )
        if not margin.ordered:
            outcome.refuse_numbers_as_labels()
        _require_matching_trials(outcome, margin)
        self.observed = Observed(values, outcome.lower, outcome.upper, outcome.entry)
        seen = outcome.seen
        self.margin = margin.for_response(outcome.name, self.observed.indexed(lambda a: a[seen]), self.levels)
        if outcome.lower is not None and (inside := self.margin.allows(values)).any():
            # The stand-in of a row that is censored at time 0 must still be a value with a density.
            self.observed = self.observed._replace(
                values=np.clip(values, values[inside].min(), values[inside].max())
            )

    @property
    def is_text(self) -> bool:
        """Whether its levels are words."""
        return self.levels is not None and isinstance(self.levels[0], str)

    @property
    def scores(self) -> np.ndarray | None:
        """The number that each code stands for, if its ordered categories are numbers."""
        return np.asarray(self.levels, float) if self.margin.ordered and not self.is_text else None

    def decoded(self, codes: np.ndarray) -> np.ndarray | pd.Categorical:
        """Return a flat array of its values as the user holds them."""
        if self.levels is None:
            return codes
        labels = pd.Categorical.from_codes(
            np.nan_to_num(codes, nan=-1).astype(int), self.levels, ordered=True
        )
        return labels if self.is_text else np.asarray(labels)

    def encoded(self, values: ArrayLike, between: bool = False) -> np.ndarray:
        """Return a user's values as the margin takes them. `between` allows limits between levels."""
        levels, array = self.levels, np.atleast_1d(np.asarray(values))
        if not self.is_text:
            try:
                array = np.asarray(pd.to_numeric(array), dtype=float)
            except (TypeError, ValueError) as error:
                raise DataError(f"Values of {self.name!r} must be numbers: {error}") from error
            if levels is None:
                return array
            levels = tuple(np.asarray(levels, float))
            if between:
                return np.where(
                    np.isnan(array), np.nan, np.searchsorted(np.array(levels), array, "right") - 1
                )
        codes, missing = pd.Index(levels).get_indexer(array), pd.isna(array)
        if unknown := array[(codes < 0) & ~missing].tolist():
            raise DataError(
                f"{unknown[0]!r} is not a level of {self.name!r}. {suggest(unknown[0], levels or ())}"
            )
        return np.where(missing, np.nan, codes)
