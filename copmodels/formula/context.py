"""All that the code of a formula means, beyond the columns that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from copmodels.formula.environment import Environment
from copmodels.formula.expressions import Expression, analyse
from copmodels.formula.lags import LAG_FUNCTIONS, Lag


@dataclass(frozen=True)
class Context:
    """How to read a formula's code.

    Attributes
    ----------
    bindings : mapping
        The constants and functions taken from the caller's environment.
    text : frozenset of str
        The columns that came as text, which nobody has declared to be factors.
    lags : mapping
        How to make each column that holds an earlier row's value.
    legacy : bool
        Whether the model was first saved in format 1, and keeps the meaning that it was fitted with: its
        code is plain Python and is not reviewed, text reaches it as categories, times are those on the
        clock, and a smooth neither grows nor wraps past its last value.
    placed : set of str
        The columns whose declared levels some code has read. Only those are saved, since a level may be the
        label of a row that was left out.
    declared : mapping
        All the categories that the caller gave each categorical column, of which the rows may use fewer.
    groupings : frozenset of str
        The columns that only name the groups of random effects, and so may hold new levels in new rows.
    """

    bindings: Environment
    text: frozenset[str] = frozenset()
    lags: Mapping[str, Lag] = field(default_factory=dict)
    legacy: bool = False
    declared: Mapping[str, pd.Index] = field(default_factory=dict)
    placed: set[str] = field(default_factory=set)
    groupings: frozenset[str] = frozenset()

    def read(self, code: str) -> Expression:
        """Return code as it runs here. A ``lag`` or ``diff`` of the user's own takes the place of ours."""
        expression = analyse(code, legacy=True) if self.legacy else analyse(code)
        if expression.lags:
            defined = (self.bindings.get(name) for name in LAG_FUNCTIONS if name in expression.calls)
            if any(callable(function) and function is not np.diff for function in defined):
                return analyse(code, with_lags=False)
        return expression
