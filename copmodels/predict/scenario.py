"""A fitted model on some rows: its predictors there, and the distribution of the responses that they give."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.copulas import Copula
from copmodels.copulas.elliptical import Independence
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import ALL, Constant, Dense, Term
from copmodels.errors import DataError, FitWarning, UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula import DataLike
from copmodels.formula.source import Source
from copmodels.margins import Margin
from copmodels.numerics.branches import quiet
from copmodels.predict.new_groups import NEEDS_SEEN_GROUPS, has_new_groups
from copmodels.predict.quantity import Input

Family = TypeVar("Family", Margin, Copula)


class Distribution(NamedTuple, Generic[Family]):
    """A margin or a copula, with its parameters of shape (batch, rows or 1)."""

    family: Family
    params: Sequence[np.ndarray]


def among(copula: Distribution[Copula], kept: Sequence[int]) -> Distribution[Copula]:
    """Return the copula of some responses, in the order given."""
    return Distribution(*copula.family.among(kept, *copula.params))


def joint_law(
    copula: Copula, params: Sequence[np.ndarray], margin_of: Callable[[int], Distribution[Margin]]
) -> Distribution[Copula]:
    """Return a copula together with any margins that it reads, whose parameters then follow its own."""
    margins = {j: margin_of(j) for j in copula.reads_margins}
    family = copula.with_margins({j: (margin, len(own)) for j, (margin, own) in margins.items()})
    return Distribution(family, [*params, *(value for _, own in margins.values() for value in own)])


def known_values(spec: Specification, name: str) -> pd.Series:
    """Return a column of the fit's rows, in which others of its values stand in for any that are unknown."""
    return pd.Series(spec.used(spec.sample.columns[name]))  # type: ignore[type-var]


def _blanked(predictor: Predictor, rows: np.ndarray) -> Predictor:
    """Return a predictor that is NaN in the rows of a mask."""
    offset = np.where(rows, np.nan, 0.0 if predictor.offset is None else predictor.offset)
    return Predictor(predictor.parameter, predictor.terms, offset, predictor.unit)


class Scenario:
    """A fitted model on new rows, or on the training rows.

    Parameters
    ----------
    model : FittedModel
    new : frame or mapping, optional
    overrides : mapping, optional
        Columns to use in place of the rows' own.
    """

    def __init__(
        self, model: FittedModel, new: DataLike | None = None, overrides: Mapping[str, object] | None = None
    ) -> None:
        self.model, self.spec, self.new, self.overrides = model, model.spec, new, dict(overrides or {})
        self.index = self.spec.index if new is None else self.spec.sample.clean(new, []).index
        self.size = len(self.index)
        self._built: dict[int, tuple[list[Term], np.ndarray | None]] = {}

    def of(self, model: FittedModel) -> Scenario:
        """Return the same rows under a variant of the model."""
        other = copy(self)
        other.model = model
        return other

    def with_columns(self, overrides: Mapping[str, object]) -> Scenario:
        """Return the scenario with some columns set."""
        self._check_changes(overrides)
        return Scenario(self.model, self.new, self.overrides | dict(overrides)) if overrides else self

    def _check_changes(self, overrides: Mapping[str, object]) -> None:
        for name in filter(self.spec.by_hand.from_column, overrides):
            if not self._holds(name, overrides[name]):
                self.spec.by_hand.refuse_change(name, [*self.overrides, *overrides])

    def _holds(self, name: str, values: object) -> bool:
        """Tell whether the rows have these values in a column, as far as they have any."""
        if self.new is not None and Source(self.new).find(name) is None:
            return False
        own = self.columns([name])[name]
        return bool((own.isna() | (own.to_numpy(object) == np.asarray(values, object))).all())

    def on_rows(self, rows: np.ndarray) -> Scenario:
        """Return the scenario of some of its rows, which may repeat."""
        return self if np.array_equal(rows, np.arange(self.size)) else _Picked(self, rows, {})

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        """Return cleaned columns of the rows."""
        read = [name for name in names if name not in self.overrides]
        frame = self.spec.frame[read] if self.new is None else self.spec.sample.clean(self.new, read)
        return frame.reset_index(drop=True).assign(**{k: v for k, v in self.overrides.items() if k in names})

    def column(self, name: str) -> pd.Series:
        """Return one of `columns`, without the cost of a frame where it is the fit's own."""
        is_own = type(self) is Scenario and self.new is None and name not in self.overrides
        return self.spec.frame[name].reset_index(drop=True) if is_own else self.columns([name])[name]

    def has(self, names: Sequence[str]) -> np.ndarray:
        """Tell which rows have a value in each of some columns."""
        return self.columns(list(dict.fromkeys(names))).notna().all(axis=1).to_numpy()

    def per_row(self, values: ArrayLike, what: str) -> np.ndarray:
        """Return one value, or one for each row, as a flat array. A Series is aligned by its index."""
        if isinstance(values, pd.Series) and not values.index.equals(self.index) and values.index.is_unique:
            values = values.reindex(self.index) if self.index.isin(values.index).all() else values
        array = np.atleast_1d(np.asarray(values))
        if array.ndim > 1 or len(array) not in (1, self.size):
            raise DataError(f"{what} must be one value, or one for each of the {self.size} rows.")
        return array

    def rows_for(self, equation: Equation) -> DataLike:
        """Return the rows, with at least the columns that an equation reads."""
        design = equation.design
        if self.new is not None and not self.overrides.keys() & set(design.variables):
            return self.new
        return (
            dict(self.spec.columns if self.new is None else self.columns(design.variables)) | self.overrides
        )

    def input(self, equation: Equation) -> Input:
        """Return an equation's predictor on the rows, which is NaN where it gives an impossible copula."""
        source, copula, dim = self._input(equation), self.spec.copula, self.spec.likelihood.dependence.dim
        source = Input(self.model.adjusted(equation, source.predictor), source.columns)
        floor = copula.floors(dim).get(equation.parameter.name) if equation.role is Role.DEPENDENCE else None
        if floor is None:
            return source
        least = equation.parameter.to_predictor(floor)
        impossible = np.broadcast_to(source.at(self.model.coefs[None])[0] < least, self.size)
        if not impossible.any():
            return source
        warnings.warn(
            f"In {impossible.sum()} of {self.size} rows the fit puts {equation.label} below {floor:.4g}, "
            f"which {dim} responses cannot share, so what depends on the copula is NaN there. Stay nearer "
            f"the data, or use copula='{copula.core.identity}', which gives each pair its own correlation.",
            FitWarning,
            stacklevel=2,
        )
        return Input(_blanked(source.predictor, impossible), source.columns)

    def _input(self, equation: Equation) -> Input:
        trained, basis = (
            self.spec.likelihood.predictors[equation.number],
            self.spec.coordinates.bases[equation.number],
        )
        if self.new is None and not self.overrides.keys() & set(equation.design.variables):
            holes = self.spec.sample.presence.in_any(equation.design.variables)
            # Where a covariate is unknown, the fit's design holds a stand-in.
            return Input(
                trained if holes is None else _blanked(trained, self.spec.used(holes)), equation.columns
            )
        if trained.is_constant:
            return Input(
                Predictor(trained.parameter, [Constant(self.size)], None, trained.unit), equation.columns
            )
        if equation.design.is_constant:
            self._built[id(basis)] = basis.terms_on(np.ones((self.size, trained.size))), None
        elif id(basis) not in self._built:
            patched = basis.on_changed(self.overrides) if self._is_whole_sample(equation) else None
            self._built[id(basis)] = patched or basis.on_new(self.rows_for(equation))
        return Input(Predictor(trained.parameter, *self._built[id(basis)], trained.unit), equation.columns)

    def _is_whole_sample(self, equation: Equation) -> bool:
        """Tell whether the rows are those of an equation's own design, with no stand-in among them."""
        spec = self.spec
        is_training = self.new is None and spec.rows is None
        return is_training and spec.sample.presence.in_any(equation.design.variables) is None

    def named_input(self, equation: Equation) -> Input:
        """Return `input`, with any level that the coordinates moved into cut points put back."""
        source, basis = self.input(equation), self.spec.coordinates.bases[equation.number]
        if not basis.removed.any():
            return source
        predictor = source.predictor
        plain, *random = predictor.terms
        terms = [Dense(plain.dense() + basis.removed[: plain.size]), *random]
        return Input(Predictor(predictor.parameter, terms, predictor.offset, predictor.unit), source.columns)

    def inputs(self, equations: Sequence[Equation]) -> list[Input]:
        """Return the `input` of each equation."""
        return [self.input(equation) for equation in equations]

    @quiet
    def margin(self, j: int) -> Distribution[Margin]:
        """Return a response's distribution in every row, at the estimate."""
        return Responses(self, [j], takes_new_groups=True).at_estimate().margins[j]

    @quiet
    def copula(self) -> Distribution[Copula]:
        """Return the copula in every row, at the estimate."""
        inputs, coefs = self.inputs(self.spec.dependence), self.model.coefs[None]
        params = [x.predictor.parameter.from_predictor(x.at(coefs)) for x in inputs]
        return joint_law(self.spec.copula, params, self.margin)


class _Picked(Scenario):
    """Some rows of another scenario. Only the designs that read an override are built again."""

    def __init__(self, whole: Scenario, rows: np.ndarray, overrides: Mapping[str, object]) -> None:
        self.model, self.spec, self.new, self.overrides = whole.model, whole.spec, whole.new, dict(overrides)
        self.index, self.size, self._built = pd.RangeIndex(len(rows)), len(rows), {}
        self._whole, self._rows = whole, rows

    def with_columns(self, overrides: Mapping[str, object]) -> Scenario:
        self._check_changes(overrides)
        return _Picked(self._whole.of(self.model), self._rows, self.overrides | dict(overrides))

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        frame = self._whole.columns([name for name in names if name not in self.overrides]).iloc[self._rows]
        return frame.reset_index(drop=True).assign(**{k: v for k, v in self.overrides.items() if k in names})

    def rows_for(self, equation: Equation) -> DataLike:
        return self.columns(equation.design.variables)

    def _is_whole_sample(self, equation: Equation) -> bool:
        return False

    def _input(self, equation: Equation) -> Input:
        if self.overrides.keys() & set(equation.design.variables):
            return super()._input(equation)
        return Input(self._whole._input(equation).predictor.on_rows(self._rows), equation.columns)


class Joint(NamedTuple):
    """The distribution of some responses: their margins by position, and the copula of all the responses."""

    margins: dict[int, Distribution[Margin]]
    copula: Distribution[Copula]


class _Ranked(Input):
    """A location or a scale that ranked residuals are read against."""

    fitted_rows: int

    @classmethod
    def of(cls, source: Input, trained: Predictor, model: FittedModel) -> _Ranked:
        """Return a predictor with its mean level fixed.

        An error in that level moves the residuals the other way, and so leaves the distribution alone.
        """
        line = source.predictor
        if trained.spans_constant:
            level = trained.mean @ model.coefs[source.columns]
            offset = np.full(line.nobs, level) + (0.0 if line.offset is None else line.offset)
            line = Predictor(line.parameter, [Dense(line.dense() - trained.mean)], offset, line.unit)
        ranked = cls(line, source.columns)
        ranked.fitted_rows = trained.nobs
        return ranked

    @property
    def step(self) -> float:
        """A window at Hall and Sheather's rate, since the slope between neighbouring residuals is noise."""
        return self.predictor.unit / np.cbrt(self.fitted_rows)


class Responses:
    """Some responses of a scenario, whose joint distribution is a function of the predictors `inputs`.

    `elsewhere` gives another scenario of the same rows to the margins of some responses. Rows in new groups
    are refused unless the caller `takes_new_groups`, at effects of zero or by averaging over them.
    """

    def __init__(
        self,
        scenario: Scenario,
        positions: Sequence[int],
        elsewhere: Mapping[int, Scenario] | None = None,
        takes_new_groups: bool = False,
    ) -> None:
        spec, self._model = scenario.spec, scenario.model
        if len(positions) > 1:
            positions = list(dict.fromkeys([*positions, *spec.copula.reads_margins]))
        self._margins = {j: (elsewhere or {}).get(j, scenario).inputs(spec.of_response(j)) for j in positions}
        self._lines = {j: inputs[0].predictor for j, inputs in self._margins.items()}
        for j, inputs in self._margins.items():
            if spec.margins[j].ranked:
                trained = spec.likelihood.margins[j].predictors
                inputs[:] = (_Ranked.of(*pair, self._model) for pair in zip(inputs, trained))
        # A single response needs no copula, nor the copula's covariates.
        self._copula = spec.copula if len(positions) > 1 else Independence()
        self.inputs = [source for inputs in self._margins.values() for source in inputs]
        self.inputs += scenario.inputs(spec.dependence) if len(positions) > 1 else []
        self.has_new_groups = bool(spec.random) and has_new_groups(self.inputs)
        if self.has_new_groups and not takes_new_groups:
            raise UnsupportedError(*NEEDS_SEEN_GROUPS)

    def at(self, rows: slice, etas: Sequence[np.ndarray]) -> Joint:
        """Return the distribution in a run of rows, given the value of each of `inputs` there."""
        values = iter(x.predictor.parameter.from_predictor(eta) for x, eta in zip(self.inputs, etas))
        margins = {}
        for j, inputs in self._margins.items():
            fitted, predicted = self._model.fitted_margins[j], [next(values) for _ in inputs]
            margins[j] = Distribution(fitted.family, fitted.parameters(predicted, self._lines[j], rows))
        params = self._copula.nearest_valid(len(self._model.spec.responses), list(values))
        return Joint(margins, joint_law(self._copula, params, margins.__getitem__))

    def at_estimate(self) -> Joint:
        """Return the distribution in every row, at the estimate."""
        return self.at(ALL, [source.at(self._model.coefs[None]) for source in self.inputs])
