"""What the three models share: reading their input, and statsmodels' likelihood interface."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModel

from copmodels.calls import checked_methods
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.objective import Objective
from copmodels.engine.weights import Frequencies
from copmodels.errors import FormulaError, InputError, UnavailableError, UnsupportedError
from copmodels.fitted.families import (
    Families,
    every_family,
    families_state,
    own_class,
    parameter_names,
    restore_families,
)
from copmodels.fitted.keys import Kind
from copmodels.fitted.specification import Specification
from copmodels.formula import (
    DataLike,
    Environment,
    Sample,
    frame_from_arrays,
    parse_formula,
    prepare,
)
from copmodels.formula.environment import read_environment
from copmodels.formula.state import State
from copmodels.formula.wide import WideDesign
from copmodels.storage.archive import FORMAT_VERSION
from copmodels.storage.migrations import upgraded_model

Arrays: TypeAlias = ArrayLike | DataLike
"""Columns of responses or of a design."""
Designs: TypeAlias = Arrays | Sequence[Arrays | None] | None
"""One design for all responses, or one for each."""
ByRow: TypeAlias = str | ArrayLike | None
"""A column's name, or a value for each row."""
Subset: TypeAlias = Iterable[Hashable] | None
"""A boolean mask, or labels of the index."""

NO_DATA = "This needs the data, which remove_data() has dropped. Call it before that, or fit the model again."
# Coefficients are at a maximum if the score statistic is under this: within a hundredth of an error of it.
AT_MAXIMUM = 1e-4


class FormulaInput(NamedTuple):
    """A formula with its data, which `from_formula` passes to a constructor in place of `endog`."""

    text: str
    data: DataLike
    environment: Environment | None


def _require_text(source: FormulaInput) -> None:
    """Refuse the ways in which other packages take their formulas."""
    text = cast(object, source.text)
    if isinstance(text, str):
        return
    if isinstance(source.data, str):
        raise FormulaError(
            "The formula comes first, and then the data, as in cm.copreg('y1 + y2 ~ x', data)."
        )
    if isinstance(text, list | tuple | dict):
        raise FormulaError("The formula is one text. Join its equations with |, as in 'y1 ~ x | y2 ~ z'.")


def read_sample(
    endog: FormulaInput | Arrays,
    exog: Designs = None,
    parts: Mapping[str, Arrays | None] | None = None,
    *,
    margins: object,
    copulas: object,
    subset: Subset,
    missing: str | None,
    weights: Mapping[str, ByRow] | None = None,
) -> Sample:
    """Return the cleaned rows of a `FormulaInput` or of arrays, for a model that may use these families."""
    vocabulary = parameter_names(every_family(margins), every_family(copulas))
    if isinstance(endog, str):
        raise InputError("The constructor takes arrays. For a formula, use from_formula(formula, data).")
    if not isinstance(endog, FormulaInput):
        endog = FormulaInput(*frame_from_arrays(endog, exog, parts or {}, reserved=vocabulary[1]), None)
    _require_text(endog)
    formula = parse_formula(endog.text, *vocabulary)
    return prepare(formula, endog.data, endog.environment, subset=subset, missing=missing, extras=weights)


@checked_methods
class Model(GenericLikelihoodModel):
    """A statsmodels model around a `Specification`.

    Attributes
    ----------
    endog : ndarray, shape (nobs, responses)
    exog : ndarray
        The design of the first equation, without any factor of very many levels.
    formula : str
    margins : dict
        Each response's `Margin`.
    copula : Copula
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        checked_methods(cls)

    def __init__(self, spec: Specification) -> None:
        self._adopt(spec)

    @cached_property
    def spec(self) -> Specification:
        """The rows, designs and families. Only a copy `without_data` has none."""
        raise UnavailableError(NO_DATA)

    def _adopt(self, spec: Specification) -> None:
        self.spec = spec
        values = np.column_stack([outcome.values for outcome in spec.sample.outcomes])
        super().__init__(pd.DataFrame(values, spec.index, spec.responses, copy=False), hasconst=True)
        design = spec.equations[0].design
        self.exog = self.data.exog = design.narrow.matrix if isinstance(design, WideDesign) else design.matrix
        self.data.xnames = self.data.param_names = self._names()
        self.formula, self.copula = spec.formula.text, spec.copula
        self.margins = dict(zip(spec.responses, spec.margins))
        self.nparams, self.k_constant = len(self.exog_names), 1
        self.df_model, self.df_resid = self.nparams - 1, spec.count - self.nparams

    def initialize(self) -> None:
        """Do nothing: the designs were checked when they were built."""

    def _names(self) -> list[str]:
        return [key.name for key in self.spec.keys if key.kind is not Kind.RANDOM]

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: DataLike,
        subset: Subset = None,
        *,
        eval_env: int | Environment | None = 0,
        **options: Any,
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
        data : DataFrame or mapping
        subset : array-like, optional
            A boolean mask or index labels.
        eval_env : int, mapping or patsy.EvalEnvironment
            The names that the formula may use beside the columns; by default, the caller's.
        **options
            The constructor's other arguments.
        """
        if isinstance(subset, str):
            raise InputError(
                f"subset is a mask or labels of rows, such as data['age'] > 30, not {subset!r}. It is the "
                "third argument: give the others by name, as in margins= and copula=."
            )
        environment = read_environment(eval_env)
        return cls(FormulaInput(formula, data, environment), subset=subset, **options)  # type: ignore[arg-type,call-arg]

    @classmethod
    def of(cls, spec: Specification) -> Self:
        """Return the model of a specification that is already built."""
        model = cls.__new__(cls)
        model._adopt(spec)
        return model

    def without_data(self) -> Self:
        """Return a copy that keeps only the names."""
        model, data = object.__new__(type(self)), copy(self.data)
        # statsmodels keeps the names in this cache, beside the labels of the rows.
        data._cache = {}
        data.xnames, data.ynames = self.data.xnames, self.data.ynames
        data.endog = data.exog = data.orig_endog = data.orig_exog = None
        kept = {name: value for name, value in vars(self).items() if name != "spec"}
        model.__dict__ = kept | {"endog": None, "exog": None, "data": data}
        return model

    def to_state(self) -> dict[str, object]:
        """Return the model as plain data."""
        spec = self.spec
        return {"format": FORMAT_VERSION, "sample": spec.sample.to_state()} | families_state(
            spec.margins, spec.family
        )

    @classmethod
    def _specification(cls, sample: Sample, families: Families, state: State) -> Specification:
        return Specification(sample, *families)

    @classmethod
    def from_state(
        cls, state: State, environment: Environment | None = None, families: Families | None = None
    ) -> Self:
        """Undo `to_state`. `environment` and `families` supply the user's own code."""
        state = upgraded_model(state)
        sample = Sample.from_state(state["sample"], environment)
        return cls.of(cls._specification(sample, families or restore_families(state), state))

    def own_code(self) -> tuple[Environment, Families | None]:
        """Return what `from_state` needs beside plain data: the user's own functions and families."""
        spec = self.spec
        has_own = own_class(spec.family) or any(map(own_class, spec.margins))
        return spec.sample.functions(), (spec.margins, spec.family) if has_own else None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).from_state, (self.to_state(), *self.own_code())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula}>"

    def _objective(self, params: ArrayLike) -> tuple[Objective, np.ndarray]:
        spec, coefs = self.spec, self.spec.coordinates.read(params)[None]
        return Snapshot(spec.likelihood, spec.data, coefs).whole(), coefs

    def loglike(self, params: ArrayLike) -> float:
        """Return the log-likelihood, or minus infinity where the coefficients are outside the model."""
        objective, coefs = self._objective(params)
        value = objective(coefs, order=0).value[0]
        return -np.inf if np.isnan(value) else float(value)

    def loglikeobs(self, params: ArrayLike) -> np.ndarray:
        """Return each row's log-likelihood, times its weight."""
        objective, coefs = self._objective(params)
        return objective.rows(coefs)[0] * self.spec.weights.per_row

    def score(self, params: ArrayLike) -> np.ndarray:
        """Return the gradient of the log-likelihood. Ranks are held fixed."""
        objective, coefs = self._objective(params)
        return objective(coefs, order=1).gradient[0] @ self.spec.coordinates.root

    def score_obs(self, params: ArrayLike) -> np.ndarray:
        """Return each row's gradient, times its weight."""
        objective, coefs = self._objective(params)
        return objective.scores(coefs[0]) @ self.spec.coordinates.root * self.spec.weights.per_row[:, None]

    def hessian(self, params: ArrayLike) -> np.ndarray:
        """Return the Hessian of the log-likelihood."""
        (objective, coefs), root = self._objective(params), self.spec.coordinates.root
        return root.T @ objective(coefs).hessian[0] @ root

    def information(self, params: ArrayLike) -> np.ndarray:
        """Return the observed information."""
        return -self.hessian(params)

    def jac(self, params: ArrayLike) -> np.ndarray:
        """Return `score_obs` to statsmodels' sandwich functions, or refuse where they would be wrong.

        They ask for this name first, and assume that the coefficients maximise a sum over single rows.
        """
        spec = self.spec
        is_plain = spec.panel is None and not isinstance(spec.weights, Frequencies)
        if is_plain and not any(margin.ranked for margin in spec.margins):
            scores = self.score_obs(params)
            scaled = scores / np.maximum(np.linalg.norm(scores, axis=0), np.finfo(float).tiny)
            if scaled.sum(axis=0) @ np.linalg.lstsq(scaled, np.ones(len(scaled)))[0] < AT_MAXIMUM:
                return scores
        raise UnsupportedError(
            "statsmodels' sandwiches assume one maximum of a likelihood, so they would be wrong under two "
            "stages, ranks, smooths, within= or frequency weights. Use fit(cov_type=...)."
        )

    def _not_here(self, *args: object, **options: object) -> NoReturn:
        """Raise: this method of statsmodels assumes a single equation, or coefficients that are held."""
        raise UnsupportedError(
            "This method of statsmodels assumes one equation, or coefficients that are held fixed. Hold one "
            "with offset() in the formula, and use hessian(params) for the curvature."
        )

    expandparams = reduceparams = hessian_factor = _fit_zeros = _fit_collinear = _not_here
