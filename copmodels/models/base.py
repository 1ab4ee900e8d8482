"""What the three models share: reading their input, and statsmodels' likelihood interface."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from copmodels.engine.objective import Objective
from copmodels.engine.ranked import whole_objective
from copmodels.errors import InputError
from copmodels.fitted.families import families_state, parameter_names, restore_families
from copmodels.fitted.specification import Specification
from copmodels.formula import (
    Environment,
    Sample,
    capture_environment,
    frame_from_arrays,
    parse_formula,
    prepare,
)


class FormulaInput(NamedTuple):
    """A formula with its data, which `from_formula` passes to a constructor in place of `endog`."""

    text: str
    data: Any
    environment: Environment | None


def read_sample(
    endog: Any, exog: Any, parts: Mapping[str, Any] | None, margins: Any, copula: Any, **options: Any
) -> Sample:
    """Return the cleaned rows of a `FormulaInput`, or of arrays. `options` are those of `prepare`."""
    vocabulary = parameter_names(margins, copula)
    if not isinstance(endog, FormulaInput):
        if isinstance(endog, str):
            raise InputError("The constructor takes arrays. For a formula, use from_formula(formula, data).")
        endog = FormulaInput(*frame_from_arrays(endog, exog, parts or {}, reserved=vocabulary[1]), None)
    return prepare(parse_formula(endog.text, *vocabulary), endog.data, endog.environment, **options)


class Model(GenericLikelihoodModel):
    """A statsmodels model around a `Specification`.

    Attributes
    ----------
    endog : ndarray, shape (nobs, responses)
    exog : ndarray
        The design of the first equation.
    formula : str
    margins : dict
        Each response's `Margin`.
    copula : Copula
    """

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        values = np.column_stack([outcome.values for outcome in spec.sample.outcomes])
        super().__init__(pd.DataFrame(values, spec.index, spec.responses, copy=False), hasconst=True)
        self.exog = self.data.exog = spec.equations[0].design.matrix
        self.data.xnames = self.data.param_names = self._names()
        self.formula, self.copula = spec.formula.text, spec.copula
        self.margins = dict(zip(spec.responses, spec.margins))
        self.nparams, self.k_constant = len(self.exog_names), 1
        self.df_model, self.df_resid = self.nparams - 1, spec.count - self.nparams

    def initialize(self) -> None:
        """Do nothing: the designs were checked when they were built."""

    def _names(self) -> list[str]:
        return list(self.spec.names)

    @classmethod
    def from_formula(
        cls, formula: str, data: Any, subset: Any = None, *, eval_env: int | Environment = 0, **options: Any
    ) -> Self:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
        data : DataFrame or mapping
        subset : array-like, optional
            A boolean mask or index labels.
        eval_env : int or mapping
            The names that the formula may use beside the columns; by default, the caller's.
        **options
            The constructor's other arguments.
        """
        environment = capture_environment(eval_env + 1) if isinstance(eval_env, int) else eval_env
        return cls(FormulaInput(formula, data, environment), subset=subset, **options)  # type: ignore[arg-type,call-arg]

    @classmethod
    def of(cls, spec: Specification) -> Self:
        """Return the model of a specification that is already built."""
        model = cls.__new__(cls)
        Model.__init__(model, spec)
        return model

    def without_data(self) -> Self:
        """Return a copy that keeps only the names."""
        model, data = object.__new__(type(self)), copy(self.data)
        data.xnames, data.ynames, data._cache = self.data.xnames, self.data.ynames, {}
        data.endog = data.exog = data.orig_endog = data.orig_exog = None
        model.__dict__ = vars(self) | {"spec": None, "endog": None, "exog": None, "data": data}
        return model

    def to_state(self) -> dict[str, Any]:
        """Return the model as plain data."""
        return {"sample": self.spec.sample.to_state()} | families_state(self.spec.margins, self.spec.family)

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], environment: Environment | None = None, families: Any = None
    ) -> Self:
        """Undo `to_state`. `environment` and `families` supply the user's own code."""
        sample = Sample.from_state(state["sample"], environment)
        return cls.of(Specification(sample, *(families or restore_families(state))))

    def own_code(self) -> tuple[Environment, Any]:
        """Return what `from_state` needs beside plain data: the user's own functions and families."""
        families = [*self.spec.margins, self.spec.family]
        packaged = all(type(getattr(f, "base", f)).__module__.startswith("copmodels.") for f in families)
        return self.spec.sample.functions(), None if packaged else (self.spec.margins, self.spec.family)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(), *self.own_code())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula}>"

    def _objective(self, params: Any) -> tuple[Objective, np.ndarray]:
        spec, coefs = self.spec, self.spec.from_user(params)
        return whole_objective(spec.likelihood, spec.data, coefs), coefs

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood, or minus infinity where the coefficients are outside the model."""
        objective, coefs = self._objective(params)
        value = objective(coefs, order=0).value[0]
        return -np.inf if np.isnan(value) else float(value)

    def loglikeobs(self, params: Any) -> np.ndarray:
        """Return each row's log-likelihood, times its weight."""
        objective, coefs = self._objective(params)
        return objective.rows(coefs)[0] * self.spec.data.row_weights

    def score(self, params: Any) -> np.ndarray:
        """Return the gradient of the log-likelihood. Ranks are held fixed."""
        objective, coefs = self._objective(params)
        return objective(coefs, order=1).gradient[0] @ self.spec.root

    def score_obs(self, params: Any) -> np.ndarray:
        """Return each row's gradient, times its weight."""
        objective, coefs = self._objective(params)
        return objective.scores(coefs[0]) @ self.spec.root * self.spec.data.row_weights[:, None]

    def hessian(self, params: Any) -> np.ndarray:
        """Return the Hessian of the log-likelihood."""
        objective, coefs = self._objective(params)
        return self.spec.root.T @ objective(coefs).hessian[0] @ self.spec.root

    def information(self, params: Any) -> np.ndarray:
        """Return the observed information."""
        return -self.hessian(params)
