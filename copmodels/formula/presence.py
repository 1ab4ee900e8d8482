"""Which rows have which responses, where some are selected, switch, or are kept though missing.

A cell that no equation of its row needs may hold anything. It becomes a *hole*: designs are built with a
stand-in there, which the likelihood never reads, and users are shown a missing value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.formula.columns import Raw, is_missing, typed
from copmodels.formula.context import Context
from copmodels.formula.factors import Scope
from copmodels.formula.grammar import Formula
from copmodels.formula.limits import quoted
from copmodels.formula.responses import Condition, Response
from copmodels.formula.terms import RightSide, parse_right_side

Masks = Mapping[str, np.ndarray]
"""A mask of rows, by the name of a column or a response."""
# The largest probability with which real values may pass for a placeholder.
BY_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Presence:
    """What the rows lack. A name that lacks nothing has no mask.

    Attributes
    ----------
    unseen : mapping
        By response, the rows that do not have it.
    unselected : mapping
        By response, those of them in which its condition does not hold.
    holes : mapping
        By column, the cells that hold a stand-in.
    """

    unseen: Masks = field(default_factory=dict)
    unselected: Masks = field(default_factory=dict)
    holes: Masks = field(default_factory=dict)

    def on_rows(self, rows: np.ndarray) -> Presence:
        """Return what some rows lack."""
        return Presence(
            *(
                {name: kept for name, mask in masks.items() if (kept := mask[rows]).any()}
                for masks in (self.unseen, self.unselected, self.holes)
            )
        )

    def lacking(self, response: str) -> np.ndarray:
        """Return the rows that do not have a response, though any condition of it holds."""
        return np.asarray(self.unseen.get(response, np.False_) & ~self.unselected.get(response, np.False_))

    def in_any(self, columns: Iterable[str]) -> np.ndarray | None:
        """Return the rows with a hole in any of some columns, if there are any."""
        masks = [self.holes[name] for name in columns if name in self.holes]
        return np.any(masks, axis=0) if masks else None


def _meets(condition: Condition, raws: Mapping[str, Raw], among: np.ndarray, context: Context) -> np.ndarray:
    """Return which of the rows `among` meet a condition."""
    names = [name for name in context.read(condition.code).names if name in raws]
    if not among.any():
        return among
    present = np.all([among, *(~is_missing(raws[name]) for name in names)], axis=0)
    columns = {name: typed(raws[name][present], name) for name in names}
    factor, met = Scope(columns, int(present.sum()), context).factor(condition.code), np.zeros_like(among)
    values = np.unique(factor.values)
    if condition.regime is not None:
        if len(values) != 2 or factor.values.ndim > 1:
            raise DataError(
                f"switching() needs two regimes, but {quoted(condition.code)} takes {len(values):,} "
                "values. Give it a binary response."
            )
        met[present] = factor.values == values[condition.regime]
    elif factor.levels in (None, [False, True]) and factor.values.ndim == 1 and np.isin(values, (0, 1)).all():
        met[present] = factor.values == 1
    else:
        raise DataError(
            f"{quoted(condition.code)} must mark the rows in which the response is seen. Write a condition, "
            "such as s == 1, s == 'yes' or claims > 0."
        )
    return met


def _sides(formula: Formula, owner: Response | None) -> list[RightSide]:
    """Return the right sides of a response's parameters, or of the copula's."""
    texts = [part.rhs for part in formula.labelled.values() if part.owner == (owner and owner.name)]
    return [parse_right_side(text) for text in ([owner.rhs, *texts] if owner else texts)]


def _covariates(formula: Formula, owner: Response | None) -> list[str]:
    return [name for side in _sides(formula, owner) for factor in side.expressions for name in factor.names]


def _own(response: Response) -> list[str]:
    return [name for expression in response.expressions.values() for name in expression.names]


class Survey:
    """The rows of each response, before any row is dropped.

    Parameters
    ----------
    gaps : mapping
        By column, or by the code of an interval, the rows in which it is missing.
    keeps_gaps : bool
        Whether a row keeps its other responses where it lacks one, or a regressor of one.
    keeps_empty : bool
        Whether a row is kept for its covariates alone, if it has them all.

    Attributes
    ----------
    seen, selected : dict
        By response, the rows that have it, and those that meet its condition.
    losses : dict
        By column, the rows that it makes unusable.
    """

    def __init__(
        self,
        formula: Formula,
        raws: Mapping[str, Raw],
        gaps: Masks,
        context: Context,
        keeps_gaps: bool,
        keeps_empty: bool,
    ) -> None:
        self.formula, self._gaps = formula, gaps
        everywhere = np.ones(len(next(iter(raws.values()))), bool)
        self.seen: dict[str, np.ndarray] = {}
        self.selected: dict[str, np.ndarray] = {}
        self.losses: dict[str, np.ndarray] = {}
        for response in (formula.responses[j] for j in formula.order):
            name, selected = response.name, everywhere
            if response.condition:
                selected = _meets(response.condition, raws, self.seen[formula.selectors[name]], context)
            inputs = [*_own(response), response.code, *_covariates(formula, response)]
            lacking = np.any([~everywhere, *(gaps[column] for column in inputs if column in gaps)], axis=0)
            # A regressor that is a response may be unseen though its column has a value.
            for regressor in formula.regressors[name]:
                lacking |= ~self.seen[regressor]
            self.selected[name], self.seen[name] = selected, selected & ~lacking
            if not keeps_gaps:
                self._lose(inputs, selected)
        counts = np.sum(list(self.seen.values()), axis=0)
        self._joined = counts > 1
        self._lose(
            [name for x in formula.predictors for name in x.names] if keeps_empty else gaps, counts == 0
        )
        self._lose(_covariates(formula, None), self._joined)

    def _lose(self, columns: Iterable[str], rows: np.ndarray) -> None:
        for name in (name for name in columns if name in self._gaps):
            if (lost := self._gaps[name] & rows).any():
                self.losses[name] = lost | self.losses.get(name, False)

    def _parts(self, kept: np.ndarray) -> Iterator[tuple[Response | None, np.ndarray]]:
        """Yield each response, and None for the copula, with the kept rows that need it."""
        for response in self.formula.responses:
            yield response, self.seen[response.name][kept]
        yield None, self._joined[kept]

    def _needed(self, raws: Mapping[str, Raw], kept: np.ndarray) -> dict[str, np.ndarray]:
        needed = {name: np.zeros(np.count_nonzero(kept), bool) for name in raws}
        for owner, rows in self._parts(kept):
            names = _covariates(self.formula, owner)
            if owner is not None:
                names += _own(owner)
            for name in needed.keys() & names:
                needed[name] |= rows
        return needed

    def presence(self, raws: Mapping[str, Raw], kept: np.ndarray, context: Context) -> Presence:
        """Return what the rows of a mask lack. `raws` are the columns on those rows."""
        for response, rows in self._parts(kept):
            if response is not None and not rows.any():
                cause = (
                    f"{quoted(response.condition.code)} never holds with it" if response.condition else "it"
                )
                raise DataError(
                    f"No row has {quoted(response.name)}: {cause} or a regressor is always missing."
                )
        needed = self._needed(raws, kept)
        covariates = {name for factor in self.formula.predictors for name in factor.names}
        holes = {
            name: ~rows & (is_missing(raws[name]) if name in covariates else True)
            for name, rows in needed.items()
        }
        holes |= {name: ~rows for name, rows in needed.items() if _is_placeholder(raws[name], rows)}
        # A value that only unseen rows have may be no value at all, like a tenure of 0 under a log.
        for owner, rows in (part for part in self._parts(kept) if part[1].any() and not part[1].all()):
            for code in (factor.code for side in _sides(self.formula, owner) for factor in side.expressions):
                names = [name for name in context.read(code).names if name in raws]
                if any(not needed[name].all() for name in names):
                    foreign = _foreign(code, {name: raws[name] for name in names}, rows, context)
                    holes |= {name: holes[name] | (foreign & ~needed[name]) for name in names}
        unselected = {name: ~rows[kept] for name, rows in self.selected.items()}
        unseen = {name: ~rows[kept] for name, rows in self.seen.items()}
        return Presence(unseen, unselected, holes).on_rows(np.arange(np.count_nonzero(kept)))


def _is_placeholder(raw: Raw, needed: np.ndarray) -> bool:
    """Tell whether the rows that do not need a column all hold one value, such as 0 or -99, beyond chance."""
    if needed.all() or not needed.any():
        return False
    codes = pd.factorize(raw)[0]
    idle = codes[~needed & (codes >= 0)]
    return bool(
        idle.size and not np.ptp(idle) and np.mean(codes[needed] == idle[0]) ** (idle.size - 1) < BY_CHANCE
    )


def _foreign(code: str, raws: Mapping[str, Raw], rows: np.ndarray, context: Context) -> np.ndarray:
    """Return where a factor is not finite, or has a level that none of some `rows` has."""
    present = np.all([~is_missing(raw) for raw in raws.values()], axis=0)
    columns = {name: typed(raw[present], name) for name, raw in raws.items()}
    with np.errstate(all="ignore"):
        factor = Scope(columns, int(present.sum()), context).factor(code)
    if factor.levels is None:
        odd = ~np.isfinite(factor.values.reshape(len(factor.values), -1)).all(axis=1)
    else:
        odd = ~np.isin(factor.values, factor.values[rows[present]])
    found = np.zeros_like(present)
    found[present] = odd
    return found


def with_stand_ins(raw: Raw, holes: np.ndarray | None, name: str) -> Raw:
    """Return a column whose holes hold values spread evenly over its others, whatever the rows' order."""
    if holes is None:
        return raw
    donors, positions = np.flatnonzero(~holes & ~is_missing(raw)), np.arange(len(raw))
    if not donors.size:
        raise DataError(f"{quoted(name)} is missing in every row that needs it.")
    donors = donors[np.argsort(pd.factorize(typed(raw[donors], name), sort=True)[0], kind="stable")]
    count = np.count_nonzero(holes)
    positions[holes] = donors[((np.arange(count) + 0.5) * len(donors) / count).astype(int)]
    return raw[positions]
