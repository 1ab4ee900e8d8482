"""The functions and constants that a formula may take from the code around it."""

import math
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import patsy.builtins
from numpy.typing import ArrayLike
from patsy import EvalEnvironment, stateful_transform

from copmodels import calls
from copmodels.errors import FormulaError, InputError, suggest
from copmodels.formula.habits import FUNCTIONS
from copmodels.formula.lags import LAG_FUNCTIONS
from copmodels.formula.limits import quoted

#: Names and their values. Any mapping serves.
Environment = Mapping[str, object]


class _Standardize:
    """patsy's ``standardize``, without its Python loop over rows."""

    def memorize_chunk(self, x: ArrayLike, center: bool = True, rescale: bool = True, ddof: int = 0) -> None:
        values = np.asarray(x, dtype=float)
        self.mean = values.mean(axis=0) if center else 0.0
        self.deviation = values.std(axis=0, ddof=ddof) if rescale else 1.0

    def memorize_finish(self) -> None:
        """Do nothing: all rows come in one chunk."""

    def transform(
        self, x: np.ndarray | pd.Series, *settings: object, **named_settings: object
    ) -> np.ndarray | pd.Series:
        return (x - self.mean) / self.deviation


class _Center(_Standardize):
    """patsy's ``center``, without extended precision, which a saved file cannot carry to every machine."""

    def memorize_chunk(self, x: ArrayLike) -> None:  # type: ignore[override]
        super().memorize_chunk(x, rescale=False)


_standardize = stateful_transform(_Standardize)
DEFAULTS: dict[str, object] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "np": np},
    **{"standardize": _standardize, "scale": _standardize, "center": stateful_transform(_Center)},
    **{kind.__name__: kind for kind in (bool, dict, float, int, list, range, str, tuple)},
    **{function.__name__: function for function in (abs, len, max, min, pow, round, sorted, sum)},
}
_PLACES = {
    "s": "as a term of a right side",
    "re": "as a term of a right side",
    "offset": "as a term of a right side",
    "censored": "as a response",
    "interval": "as a response",
    "trials": "as a response",
}


def capture_environment(depth: int = 0) -> Environment:
    """Return the names visible to a calling function, with ``log``, ``exp``, ``sqrt`` and ``np``.

    Parameters
    ----------
    depth : int
        0 for the function that calls this one, 1 for its caller, and so on.
    """
    frame = sys._getframe(1)
    while depth > 0 and frame.f_back:
        frame = frame.f_back
        # The check of a call's arguments stands between a function and its caller.
        depth -= frame.f_globals is not vars(calls)
    return ChainMap(dict(frame.f_locals), frame.f_globals, DEFAULTS)


def read_environment(given: object) -> Environment:
    """Return the names that the ``eval_env`` of the calling function stands for, as in statsmodels."""
    if isinstance(given, int | np.integer):
        return DEFAULTS if given < 0 else capture_environment(int(given) + 2)
    if isinstance(given, EvalEnvironment):
        # patsy's public `namespace` cannot list its names.
        return ChainMap(*given._namespaces, DEFAULTS)
    if given is None:
        return capture_environment(2)
    if not isinstance(given, Mapping):
        raise InputError("eval_env must be a dict of names, a depth in the stack or an EvalEnvironment.")
    return given


def is_known_function(name: str) -> bool:
    """Return whether every formula may call `name`."""
    return name in DEFAULTS or name in _PLACES or name in LAG_FUNCTIONS


def find_function(name: str, environment: Environment) -> Callable[..., object]:
    """Return the function that a formula means by calling `name`."""
    defined = environment.get(name)
    # C and I are grammar, and math.log cannot take a column.
    is_overruled = name in DEFAULTS and (name in ("C", "I") or defined is getattr(math, name, None))
    function = defined if callable(defined) and not is_overruled else DEFAULTS.get(name)
    if callable(function):
        return function
    if name in _PLACES:
        raise FormulaError(f"{name}() can only stand by itself, {_PLACES[name]}.")
    if name in LAG_FUNCTIONS:
        raise FormulaError(
            f"Cannot read the arguments of {name}(). Write lag(x, k=1, by=g) or diff(x, by=g), where k is a "
            "whole number of 1 or more, and g a column or a list of columns."
        )
    if name in FUNCTIONS:
        raise FormulaError(f"A formula has no {name}(). {FUNCTIONS[name]}")
    if isinstance(getattr(np, name, None), np.ufunc):
        raise FormulaError(f"Unknown function {quoted(name)}. Did you mean 'np.{name}'?")
    known = [
        *DEFAULTS,
        *_PLACES,
        *LAG_FUNCTIONS,
        *(key for key, value in environment.items() if callable(value)),
    ]
    raise FormulaError(f"Unknown function {quoted(name)}. {suggest(name, known)}")
