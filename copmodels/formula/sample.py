"""The rows that a model is fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.errors import DataError, InputError
from copmodels.formula import state as plain
from copmodels.formula.columns import Column, Raw, is_missing, spread, typed_like
from copmodels.formula.comparisons import review_comparisons
from copmodels.formula.context import Context
from copmodels.formula.design import Design
from copmodels.formula.environment import Environment
from copmodels.formula.factors import Factor, Scope
from copmodels.formula.fingerprint import fingerprint, require_match
from copmodels.formula.grammar import Formula, GeneratedText, parse_formula
from copmodels.formula.limits import quoted, rows
from copmodels.formula.lookup import (
    context_of,
    declared_levels,
    describe_gaps,
    missing_rows,
    resolve,
    text_columns,
    typed_columns,
)
from copmodels.formula.outcomes import Outcome, new_outcome, training_outcomes
from copmodels.formula.presence import Presence
from copmodels.formula.program import FIXED, require_finite
from copmodels.formula.review import review_order, review_text, review_values
from copmodels.formula.smooths import Growth
from copmodels.formula.source import DataLike, Source, aligned, as_raw
from copmodels.formula.terms import parse_right_side
from copmodels.formula.tokens import normalise
from copmodels.formula.wide import WideDesign, wide_factor

# The extras that put rows in groups.
GROUPING = ("within", "time")
# A right side, whether it keeps its intercept, the growth of its smooths, and whether it is wide.
_DesignKey = tuple[str, bool, frozenset[tuple[str, int]], bool]
_IN_OLD_ORDER = "give {} as a NumPy array in the order that the rows had"


def _require_one_way(groups: object, n: int) -> None:
    few = groups if isinstance(groups, list | tuple) and 1 < len(groups) < min(n, 4) else ()
    if any(isinstance(entry, str) or pd.api.types.is_list_like(entry) for entry in few) or getattr(
        groups, "shape", ()
    )[1:] > (1,):
        raise DataError(
            "groups takes one column here. For two-way clusters, give both to fit(cov_type='cluster'), "
            "whose bootstrap then keeps them."
        )


def _is_same(raw: Raw, column: Column, name: str) -> bool:
    try:
        return not is_missing(raw).any() and bool(np.all(typed_like(raw, column, name) == column))
    except DataError:
        return False


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """The cleaned rows of one formula. Made by `prepare`.

    Attributes
    ----------
    formula : Formula
        The formula that chose the rows.
    index : pandas.Index
        The caller's labels of the kept rows.
    n_dropped : int
        How many rows were dropped for missing values.
    extras : dict
        Weights, groups and times on the kept rows.
    outcomes : tuple of Outcome
        The responses' values.
    growth : mapping
        By the label of an equation, how far its smooths have grown.
    presence : Presence
        What the rows lack, where they need not have every response.
    extra_columns : mapping
        The column that each of `extras` came from, if it had a name.
    """

    formula: Formula
    index: pd.Index
    n_dropped: int
    extras: dict[str, Column]
    _scope: Scope
    # The caller's data and the kept rows' positions in it, which are not saved.
    _origin: tuple[Source, np.ndarray] | None
    # The designs that other formulas have built on the same rows.
    _inherited: Mapping[_DesignKey, Design] = field(default_factory=dict)
    growth: Mapping[str, Growth] = field(default_factory=dict)
    presence: Presence = Presence()
    extra_columns: Mapping[str, str] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = field(init=False)
    _designs: dict[_DesignKey, Design] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        outcomes = training_outcomes(self.formula.responses, self._scope, self.presence.unseen)
        object.__setattr__(self, "outcomes", outcomes)

    def __repr__(self) -> str:
        return f"<Sample of {rows(len(self.index))} for {quoted(self.formula.text)}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Sample.from_state, (self.to_state(), self.functions())

    def functions(self) -> Environment:
        """Return what the formula takes from its environment that plain data cannot hold."""
        bindings = self._scope.context.bindings
        return {name: bindings[name] for name in plain.encode_bindings(bindings)[1]}

    @property
    def runs_own_code(self) -> bool:
        """Whether the formula calls anything of the user's, which may have changed since."""
        return not all(isinstance(value, FIXED) for value in self._scope.context.bindings.values())

    @property
    def groupings(self) -> frozenset[str]:
        """The columns that only name the groups of random effects."""
        return self._scope.context.groupings

    @property
    def columns(self) -> Mapping[str, Column]:
        """The used columns on the kept rows, with stand-ins in their holes. They must not be changed."""
        return self._scope.columns

    @cached_property
    def data(self) -> pd.DataFrame:
        """A copy of the used columns on the kept rows, with a RangeIndex and text as categories."""
        columns = {name: self._shown(name) for name in self._scope.columns}
        return pd.DataFrame(columns, index=pd.RangeIndex(self._scope.n), copy=True)

    def _shown(self, name: str) -> Column:
        column, holes = self._scope.columns[name], self.presence.holes.get(name)
        return column if holes is None else spread(column[~holes], ~holes)

    def design(self, rhs: str, *, intercept: bool = True, label: str = "", absorb: bool = False) -> Design:
        """Return the design of a right side, which is built once.

        Parameters
        ----------
        rhs : str
            The right side.
        intercept : bool
            If False, code factors as if there were an intercept, and leave that column out.
        label : str
            The equation's label, for error messages and to look up its `growth`.
        absorb : bool
            Whether it may be a `WideDesign`. One that was built or saved in full stays so.
        """
        side = parse_right_side(rhs)
        grown = self.growth.get(label, {})
        growth = {code: grown[code] for smooth in side.smooths for code in smooth.axes if code in grown}
        key = side.text, intercept, frozenset(growth.items())
        for whole in ((*key, True), (*key, False))[not absorb :]:
            if known := self._designs.get(whole) or self._inherited.get(whole):
                return self._designs.setdefault(whole, known)
        if wide := wide_factor(side, self._scope) if absorb else None:
            design: Design = WideDesign(side, self._scope, wide, label=label, growth=growth)
        else:
            design = Design(side, self._scope, intercept=intercept, label=label, growth=growth)
        return self._designs.setdefault((*key, wide is not None), design)

    def with_growth(self, growth: Mapping[str, Growth]) -> "Sample":
        """Return the same rows and formula with another `growth`."""
        return replace(self, growth=growth, _inherited={**self._inherited, **self._designs})

    def factor(self, code: str) -> Factor:
        """Return one factor on the training rows, with stand-ins in any holes."""
        return self._scope.factor(code)

    def evaluate(self, code: str, frame: DataLike | None = None) -> np.ndarray:
        """Return one numeric factor on the training rows, or on new rows with NaN where they are missing."""
        factor = self._scope.factor(normalise(code))
        factor.require_numbers("here it")
        if frame is None:
            return require_finite(factor.values, factor.code).copy()
        columns, complete = self._scope.complete_rows(frame, factor.variables)
        return spread(require_finite(factor.on(columns, int(complete.sum())), factor.code), complete)

    def outcome(self, j: int, frame: DataLike) -> Outcome:
        """Return response `j` on new rows, with NaN where it is missing."""
        return new_outcome(self.formula.responses[j], self._scope, frame)

    def clean(self, new: DataLike, columns: Iterable[str]) -> pd.DataFrame:
        """Return `columns` of new data, typed and coded like the training data.

        The caller's index and missing values are kept. A new level or an absent column is a `DataError`.
        """
        source = Source(new)
        recoded = self._scope.recode(source, columns)
        return pd.DataFrame({name: spread(*found) for name, found in recoded.items()}, index=source.index)

    def align(self, values: str | ArrayLike, what: str) -> pd.Series:
        """Return a column of the caller's data, or an array, on the kept rows.

        An array is as long as the caller's data or as the kept rows. The result has a RangeIndex, like
        `data`, and missing values are left in.
        """
        if what == "groups":
            _require_one_way(values, self._scope.n)
        name = values if isinstance(values, str) else None
        if (
            name is not None
            and name in self._scope.columns
            and not (self._origin and name in self.presence.holes)
        ):
            raw = self._shown(name)
        elif self._origin and (name is not None or self._is_for_all_rows(values, what)):
            raw = self._beside(values, what)[self._origin[1]]
        elif name is None:
            if self._origin and isinstance(values, pd.Series):
                self._require_same_rows(_IN_OLD_ORDER.format(what))
            raw = aligned(values, self.index, what)
        else:
            raise DataError(
                f"The column {quoted(name)} was not saved with the model. Pass {what} as an array."
            )
        return pd.Series(raw, name=name, copy=True)

    def on_all_rows(self, values: str | ArrayLike, what: str) -> pd.Series:
        """Return `align` on all of the caller's rows, the dropped ones too, as far as they are known."""
        if self._origin and (isinstance(values, str) or self._is_for_all_rows(values, what)):
            return pd.Series(self._beside(values, what))
        return self.align(values, what)

    def _beside(self, values: str | ArrayLike, what: str) -> Raw:
        assert self._origin is not None
        if isinstance(values, str | pd.Series):
            self._require_same_rows(_IN_OLD_ORDER.format(what))
        return self._origin[0].beside(values, what)

    def _require_same_rows(self, remedy: str) -> None:
        """Raise unless the caller's data still hold the model's columns as they were, row by row."""
        assert self._origin is not None
        source, kept = self._origin
        for name, now in source.read(name for name in self.columns if name in source.names).items():
            known = ~self.presence.holes.get(name, np.zeros(len(kept), bool))
            if not _is_same(now[kept[known]], self.columns[name][known], name):
                raise DataError(
                    f"The data's {quoted(name)} has changed since the model was built, as it does when they "
                    "are sorted in place, so their other columns may no longer match the model's rows.",
                    f"Build the model again, or {remedy}.",
                )

    def _is_for_all_rows(self, values: ArrayLike, what: str) -> bool:
        assert self._origin is not None
        if isinstance(values, pd.Series) and values.index.equals(self.index):
            return False
        return len(as_raw(values, what)) == len(self._origin[0].index)

    def take(self, positions: Sequence[int] | np.ndarray, *, dropped: int = 0) -> "Sample":
        """Return the sample of some rows, given as positions or a mask, with transforms learnt afresh.

        `dropped` is added to `n_dropped`.
        """
        chosen = np.arange(self._scope.n)[np.asarray(positions)] if len(positions) else np.arange(0)
        if not chosen.size:
            raise DataError("No rows are left to fit.")
        self._scope.require_unchanged()
        columns = typed_columns(self.formula, {name: c[chosen] for name, c in self._scope.columns.items()})
        scope = Scope(columns, len(chosen), self._scope.context)
        review_order(self.formula, scope, np.array_equal(chosen, np.arange(self._scope.n)))
        return replace(
            self,
            index=self.index[chosen],
            n_dropped=self.n_dropped + dropped,
            extras={name: values[chosen] for name, values in self.extras.items()},
            _scope=scope,
            _origin=self._origin and (self._origin[0], self._origin[1][chosen]),
            _inherited={},
            presence=self.presence.on_rows(chosen),
        )

    def with_formula(self, formula: Formula, environment: Environment | None = None) -> "Sample":
        """Return the same rows under another formula.

        New columns come from the caller's data, and other new names from `environment`.
        """
        old = self._scope
        source, kept = self._origin or (None, None)
        outer = Context({**(environment or {}), **old.context.bindings}, legacy=old.context.legacy)
        review_text(formula, source, outer)
        added, bindings = resolve(formula, source, outer, old.columns)
        if added and source:
            self._require_same_rows("restore the data")
        declared = {**old.context.declared, **declared_levels(added)}
        whole, added = added, {name: raw[kept] for name, raw in added.items()}
        used = {name for expression in formula.expressions for name in outer.read(expression.code).names}
        raws = {name: column for name, column in old.columns.items() if name in used} | added
        if gaps := missing_rows(formula, raws):
            raise DataError(
                f"The model's rows have missing values in {describe_gaps(gaps)}. Models are compared on the "
                "same rows: drop these from the data and fit both again."
            )
        columns = typed_columns(formula, raws)
        text = (old.context.text & used) | text_columns(added, columns)
        scope = old.with_columns(columns, context_of(formula, bindings, text, declared, outer.legacy))
        review_comparisons(
            (new for new in formula.expressions if new.program and new not in self.formula.expressions),
            scope,
            lambda name: source.column(name) if source and name in source.names else whole.get(name),
        )
        review_values(formula, scope, len(source.index) == old.n if source else not self.n_dropped)
        return replace(self, formula=formula, _scope=scope, _inherited={**self._inherited, **self._designs})

    @property
    def _response_columns(self) -> np.ndarray:
        return np.nan_to_num(np.column_stack([outcome.values for outcome in self.outcomes]))

    def to_state(self) -> dict[str, Any]:
        """Return the sample as plain data: JSON values and NumPy arrays."""
        context = self._scope.context
        constants, unsaved = plain.encode_bindings(context.bindings)
        return {
            "formula": self.formula.text,
            "margin_parameters": list(self.formula.vocabulary.margin),
            "copula_parameters": list(self.formula.vocabulary.copula),
            "columns": {name: plain.encode_column(column) for name, column in self._scope.columns.items()},
            "text": sorted(context.text),
            "declared": {
                name: plain.encode_index(context.declared[name])
                for name in self._scope.columns
                if name in context.placed
            },
            "legacy": context.legacy,
            "growth": {label: dict(growth) for label, growth in self.growth.items()},
            "index": plain.encode_index(self.index),
            "extras": {name: plain.encode_column(values) for name, values in self.extras.items()},
            "extra_columns": dict(self.extra_columns),
            "presence": {kind: dict(masks) for kind, masks in vars(self.presence).items()},
            "n_dropped": int(self.n_dropped),
            "constants": constants,
            "unsaved": unsaved,
            "transforms": self._scope.learned(),
            "designs": [design.to_state() for design in self._designs.values()],
            "fingerprint": fingerprint(self._response_columns),
        }

    @classmethod
    def from_state(cls, state: plain.State, environment: Environment | None = None) -> "Sample":
        """Rebuild a sample from `to_state`. `environment` supplies what could not be saved."""
        environment = environment or {}
        try:
            text = GeneratedText(state["formula"])
            formula = parse_formula(text, state["margin_parameters"], state["copula_parameters"])
            bindings = plain.decode_bindings(state["constants"], state["unsaved"], environment)
            columns = {name: plain.decode_column(column) for name, column in state["columns"].items()}
            extras = {name: plain.decode_column(values) for name, values in state["extras"].items()}
            index = plain.decode_index(state["index"])
            if {len(column) for column in (*columns.values(), *extras.values())} != {len(index)}:
                raise ValueError("the columns and the index differ in length")
            declared = {name: plain.decode_index(kept) for name, kept in state.get("declared", {}).items()}
            context = context_of(formula, bindings, frozenset(state["text"]), declared, state["legacy"])
            scope = Scope(columns, len(index), context, state["transforms"])
            lacking = Presence(**state.get("presence", {}))
            named = dict(state.get("extra_columns", {}))
            sample = cls(
                formula, index, state["n_dropped"], extras, scope, None, {}, state["growth"], lacking, named
            )
            if state["fingerprint"] is not None:
                names = [outcome.name for outcome in sample.outcomes]
                require_match(sample._response_columns, state["fingerprint"], names)
            for saved in state["designs"]:
                side, intercept = parse_right_side(saved["rhs"]), saved["intercept"]
                known = {"label": "", "growth": saved["growth"], "saved": saved}
                sample._designs[side.text, intercept, frozenset(saved["growth"].items()), "wide" in saved] = (
                    WideDesign(side, scope, scope.factor(saved["wide"]), **known)
                    if "wide" in saved
                    else Design(side, scope, intercept=intercept, **known)
                )
            return sample
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(
                f"The saved data are damaged: {error!r}. Fit and save the model again."
            ) from error
