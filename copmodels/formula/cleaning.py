"""Choosing the rows of a formula from the user's data."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.errors import DataError, InputError, choose, warn, without_fit_warnings
from copmodels.formula.absences import depends, refuse_telling_absences
from copmodels.formula.columns import Column, Raw, is_missing, typed
from copmodels.formula.comparisons import review_comparisons, review_masks
from copmodels.formula.context import Context
from copmodels.formula.environment import Environment
from copmodels.formula.expressions import analyse
from copmodels.formula.factors import Scope
from copmodels.formula.grammar import Formula, require_joined
from copmodels.formula.lookup import (
    context_of,
    declared_levels,
    describe_gaps,
    missing_rows,
    resolve,
    text_columns,
    typed_columns,
)
from copmodels.formula.presence import Presence, Survey, with_stand_ins
from copmodels.formula.responses import responses_in
from copmodels.formula.review import review_gaps, review_text, review_values
from copmodels.formula.sample import GROUPING, Sample
from copmodels.formula.source import DataLike, Source
from copmodels.formula.terms import parse_right_side


def _typed_beside(raw: Raw, what: str) -> Column:
    """Return a column beside the formula's. Ordered categories keep the unused ones, which may be gaps."""
    return raw if isinstance(raw, pd.Categorical) and raw.ordered else typed(raw, what)


class _Chosen(NamedTuple):
    """A formula's columns and constants, the columns `beside` them, and the positions of the chosen rows."""

    formula: Formula
    source: Source
    raws: dict[str, Raw]
    bindings: Environment
    beside: dict[str, Raw]
    rows: np.ndarray
    beside_names: dict[str, str]

    def on(self, columns: Mapping[str, Raw], kept: np.ndarray) -> dict[str, Raw]:
        """Return copies of columns on the rows at some positions."""
        is_whole = self.is_whole(kept)
        return {name: raw.copy() if is_whole else raw[kept] for name, raw in columns.items()}

    def is_whole(self, kept: np.ndarray) -> bool:
        return len(kept) == len(self.source.index) and bool(np.all(kept[1:] > kept[:-1]))

    def gaps(self) -> dict[str, np.ndarray]:
        """Return, by column, the chosen rows in which it is missing."""
        found = missing_rows(self.formula, self.raws)
        return {name: among for name, gap in found.items() if gap.any() and (among := gap[self.rows]).any()}

    def sample(self, missing: str, keeps_empty: bool = False) -> Sample:
        """Return the sample under one of the stated ways with missing values."""
        formula, gaps, survey = self.formula, self.gaps(), None
        bare = context_of(formula, self.bindings, frozenset(), declared_levels(self.raws))
        if formula.selectors or (gaps and missing == "available"):
            self._review_conditions(bare)
            survey = Survey(
                formula, self.on(self.raws, self.rows), gaps, bare, missing == "available", keeps_empty
            )
        losses = dict(survey.losses if survey else gaps)
        losses |= {
            f"{what}=": gap for what, raw in self.beside.items() if (gap := is_missing(raw)[self.rows]).any()
        }
        if losses and missing == "raise":
            raise DataError(
                f"There are missing values in {describe_gaps(losses)}. Fill them, or use missing='drop'."
            )
        if losses:
            review_gaps(formula, self.raws, self.rows)
        usable = ~np.any(list(losses.values()), axis=0) if losses else np.ones(len(self.rows), bool)
        if not (kept := self.rows[usable] if losses else self.rows).size:
            lacks = f"every row has a missing value, in {describe_gaps(losses)}"
            raise DataError(f"There are no rows to fit: {lacks if losses else 'none was given or chosen'}.")
        raws = self.on(self.raws, kept)
        return self._assembled(raws, kept, survey.presence(raws, usable, bare) if survey else Presence())

    def _review_conditions(self, bare: Context) -> None:
        """Refuse a condition that compares with what its response never holds, before it selects no row."""
        for condition in (bare.read(r.condition.code) for r in self.formula.responses if r.condition):
            known = {
                name: raw[~is_missing(raw)] for name, raw in self.raws.items() if name in condition.names
            }
            columns = typed_columns(self.formula, known)
            context = context_of(self.formula, self.bindings, text_columns(known, columns), bare.declared)
            review_comparisons([condition], Scope(columns, len(self.rows), context), self.raws.get)

    def _assembled(self, raws: dict[str, Raw], kept: np.ndarray, presence: Presence) -> Sample:
        formula, source = self.formula, self.source
        filled = {name: with_stand_ins(raw, presence.holes.get(name), name) for name, raw in raws.items()}
        columns = typed_columns(formula, filled)
        context = context_of(formula, self.bindings, text_columns(raws, columns), declared_levels(raws))
        scope = Scope(columns, len(kept), context)
        review_comparisons(formula.expressions, scope, self.raws.get)
        review_values(formula, scope, self.is_whole(kept))
        sample = Sample(
            formula,
            source.index if self.is_whole(kept) else source.index[kept],
            len(self.rows) - len(kept),
            {what: _typed_beside(raw, what) for what, raw in self.on(self.beside, kept).items()},
            scope,
            (source, kept),
            presence=presence,
            extra_columns=self.beside_names,
        )
        review_masks(formula.responses, sample.outcomes, scope)
        return sample


def _review_absences(chosen: _Chosen) -> None:
    """Refuse to drop rows whose lack of one response tells of another."""
    formula, gaps = chosen.formula, chosen.gaps()
    own = {name for r in formula.responses for value in r.expressions.values() for name in value.names}
    if len(formula.responses) < 2 or not (gaps.keys() & own or (gaps and formula.selectors)):
        return
    try:
        with without_fit_warnings():
            whole = chosen.sample("available")
            designs = [whole.design(response.rhs) for response in formula.responses]
    except InputError:
        # Whatever else is wrong with the data is reported of the rows that are kept.
        return
    columns = [np.ones((len(whole.index), 1))]
    for design in designs:
        plain = (term for term in design.side.terms if not responses_in(term, formula.responses))
        columns += [design.matrix[:, design.terms[":".join(term)]] for term in plain]
        columns += [
            design.matrix[:, smooth.columns] for smooth in design.smooths if own.isdisjoint(smooth.axes)
        ]
    lacking = {name: whole.presence.lacking(name) for name in whole.presence.unseen}
    refuse_telling_absences({y.name: y.values for y in whole.outcomes}, lacking, np.hstack(columns))


def _review_selectors(chosen: _Chosen) -> None:
    """Refuse to drop rows whose lack of a covariate tells whether they are selected."""
    formula, gaps = chosen.formula, chosen.gaps()
    for selector in (
        r for r in formula.responses if r.name in formula.selectors.values() and not r.condition
    ):
        terms = {
            term: {n for code in term for n in analyse(code).names}
            for term in parse_right_side(selector.rhs).terms
        }
        lost = {name: gaps[name] for names in terms.values() for name in names if name in gaps}
        if not lost:
            continue
        whole = [
            ":".join(t)
            for t, names in terms.items()
            if not names & gaps.keys() and not responses_in(t, formula.responses)
        ]
        alone = formula.with_only(selector.name, " + ".join(["1", *whole]))
        used = {name for expression in alone.expressions for name in expression.names}
        known = ~np.any(
            [np.zeros(len(chosen.rows), bool), *(gaps[name] for name in used & gaps.keys())], axis=0
        )
        raws = {name: raw for name, raw in chosen.raws.items() if name in used}
        sample = chosen._replace(formula=alone, raws=raws, beside={}, rows=chosen.rows[known]).sample("drop")
        lacking = np.any(list(lost.values()), axis=0)[known]
        if depends(lacking, sample.outcomes[0].values, sample.design(alone.responses[0].rhs).matrix):
            raise DataError(
                f"The gaps in {describe_gaps(lost)} depend on {selector.name!r}, so dropping those rows "
                "would change who is selected.",
                "Fill the gaps, or take the column out of that equation; or give missing='drop'.",
            )


def prepare(
    formula: Formula,
    data: DataLike,
    environment: Environment | None,
    *,
    subset: Iterable[Hashable] | None = None,
    missing: str | None = "drop",
    extras: Mapping[str, str | ArrayLike | None] | None = None,
    keeps_empty: bool = False,
) -> Sample:
    """Clean the data for a formula.

    Parameters
    ----------
    formula : Formula
        The parsed formula.
    data : DataFrame or mapping
        A pandas, polars or Arrow table, or a dict of columns. It is never changed.
    environment : mapping or None
        The names that the formula may use beside the columns.
    subset : array-like, optional
        A mask, of booleans or of 0s and 1s, or index labels.
    missing : {"drop", "available", "raise"} or None
        What to do with rows that lack a value which the formula or `extras` needs. None drops them, unless
        that would plainly mislead.
    extras : mapping, optional
        Weights and groups by name: each a column's name, an array as long as the data, or None.
    keeps_empty : bool
        Whether "available" also keeps the rows that have every covariate, but no response.
    """
    way = choose("value of missing", "drop" if missing is None else missing, ("drop", "available", "raise"))
    if all((extras or {}).get(what) is None for what in GROUPING):
        require_joined(formula)
    source, outer = Source(data), Context(environment or {})
    review_text(formula, source, outer)
    raws, bindings = resolve(formula, source, outer)
    beside = {
        what: source.beside(values, what) for what, values in (extras or {}).items() if values is not None
    }
    rows = np.arange(len(source.index)) if subset is None else source.select(subset)
    labels = {what: getattr(values, "name", values) for what, values in (extras or {}).items()}
    named = {what: name for what, name in labels.items() if isinstance(name, str)}
    chosen = _Chosen(formula, source, raws, bindings, beside, rows, named)
    if missing is not None:
        return chosen.sample(way, keeps_empty)
    try:
        sample = chosen.sample(way)
    except InputError:
        # A response that the dropped rows leave constant has this for its cause.
        _review_absences(chosen)
        raise
    if sample.n_dropped:
        _review_absences(chosen)
        _review_selectors(chosen)
    if 2 * sample.n_dropped > len(rows):
        warn(
            f"{sample.n_dropped:,} of the {len(rows):,} rows are dropped for missing values. The gaps are in "
            f"{describe_gaps(chosen.gaps()) or 'the weights'}. missing='available' keeps the responses that "
            "a row has, and missing='drop' drops them in silence."
        )
    return sample
