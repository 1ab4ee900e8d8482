"""Derivatives of a sum whose summands each read several rows.

Taking a jet's values at some rows, or adding them up over groups, is linear. The result becomes a variable
of its own, whose slopes by the coefficients are written out, so that a summand has only a few variables
however many rows it reads. The jet's own curvature is added afterwards, weighted by the summands' slopes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.objective import Block, Evaluation, Objective, Pick, no_summands
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import ALL, Rows, Term
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Jet, Real, order_of, value_of, variable
from copmodels.numerics.quadrature import slices
from copmodels.numerics.span import Span

Linear = Callable[[np.ndarray], np.ndarray]
"""A linear map along the last axis."""


class _Slopes(Term):
    """A variable's slopes by some neighbouring coefficients, of shape (batch, size, values)."""

    def __init__(self, slopes: np.ndarray) -> None:
        self.slopes = slopes
        _, self.size, self.nobs = slopes.shape

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return (coefs[:, None] @ self.slopes)[:, 0]

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        if values.ndim == 3:
            return values @ self.slopes.swapaxes(1, 2)
        return (self.slopes @ values[..., None])[..., 0]

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.slopes * values[:, None, :]

    def on_rows(self, rows: Rows) -> Term:
        return _Slopes(self.slopes[..., rows])


class _Entry(NamedTuple):
    """A variable that is a linear map of `source`, with its slopes and the transpose of that map."""

    source: Jet
    length: int
    slopes: tuple[Term, slice]
    back: Linear


class Summand(NamedTuple):
    """Parts of a log-likelihood, each with the row, among those of its `Tape`, whose weight it takes."""

    values: Real
    owners: np.ndarray


class Tape(Objective):
    """The variables of one stretch of rows, for `count` members of a batch."""

    def __init__(self, predictors: Sequence[Predictor], nobs: int, count: int) -> None:
        super().__init__(predictors, no_summands, nobs)
        self.count, self._entries = count, dict[int, _Entry]()
        self._written: dict[int, tuple[Jet, np.ndarray, slice]] = {}

    def terms_of(self, i: int) -> Sequence[tuple[Term, slice]]:
        return [self._entries[i].slopes] if i in self._entries else super().terms_of(i)

    def slopes(self, x: Jet, length: int) -> tuple[np.ndarray, slice]:
        """Return a jet's slopes by the run of coefficients that it depends on, and that run."""
        if id(x) not in self._written:
            parts = [(slope, *pair) for i, slope in x.grad.items() for pair in self.terms_of(i)]
            start, stop = min(c.start for *_, c in parts), max(c.stop for *_, c in parts)
            found = np.zeros((self.count, stop - start, length))
            for slope, term, columns in parts:
                found[:, columns.start - start : columns.stop - start] += term.scaled(np.atleast_2d(slope))
            # The jet is kept, so that no other takes its id.
            self._written[id(x)] = x, found, slice(start, stop)
        return self._written[id(x)][1:]

    def _mapped(self, x: Real, length: int, forward: Linear, back: Linear) -> Real:
        value = forward(np.broadcast_to(value_of(x), (len(value_of(x)), length)))
        if type(x) is not Jet:
            return value
        (slopes, columns), number = self.slopes(x, length), len(self.predictors) + len(self._entries)
        self._entries[number] = _Entry(x, length, (_Slopes(forward(slopes)), columns), back)
        return variable(value, number, order_of([x]))

    def take(self, x: Real, rows: np.ndarray) -> Real:
        """Return values by row at some of the rows."""
        if np.shape(value_of(x))[1:] in ((), (1,)):
            return x

        def back(values: np.ndarray) -> np.ndarray:
            places = rows + self.nobs * np.arange(self.count)[:, None]
            return np.bincount(places.ravel(), values.ravel(), self.count * self.nobs).reshape(-1, self.nobs)

        return self._mapped(x, self.nobs, lambda values: values.take(rows, axis=-1), back)

    def totals(self, x: Real, shape: tuple[int, ...]) -> Real:
        """Return the total in each group of values that are laid out as (size, groups)."""

        def forward(values: np.ndarray) -> np.ndarray:
            return values.reshape(*values.shape[:-1], *shape).sum(axis=-2)

        return self._mapped(x, shape[0] * shape[1], forward, lambda values: np.tile(values, shape[0]))

    def _unwound(self, blocks: Sequence[tuple[Jet, Block]]) -> Iterator[tuple[Jet, Block]]:
        """Yield each jet that was mapped, weighted by the slope in it of some weighted summands."""
        pending: dict[int, np.ndarray] = {}

        def note(jet: Jet, block: Block) -> None:
            for i in jet.grad.keys() & self._entries.keys():
                pending[i] = pending.get(i, 0.0) + block.weighted(jet.grad[i])

        for jet, block in blocks:
            note(jet, block)
        # Variables that map one jet are gathered, so that it is visited once.
        owed: dict[int, np.ndarray] = {}
        firsts = {id(entry.source): i for i, entry in reversed(self._entries.items())}
        for i, (source, length, _, back) in reversed(self._entries.items()):
            if i in pending:
                owed[id(source)] = owed.get(id(source), 0.0) + back(pending[i])
            if firsts[id(source)] == i and id(source) in owed:
                note(source, block := Block(self, slice(0, length), self.count, owed[id(source)]))
                yield source, block

    def _blocks_of(self, summands: Sequence[Summand], weights: np.ndarray | None) -> list[tuple[Real, Block]]:
        return [
            (
                values,
                Block(
                    self, slice(0, len(owners)), self.count, None if weights is None else weights[:, owners]
                ),
            )
            for values, owners in summands
        ]

    def add(self, summands: Sequence[Summand], weights: np.ndarray | None, to: Evaluation) -> None:
        """Add summands, times their rows' weights, to a value, a gradient and half of a Hessian."""
        blocks = self._blocks_of(summands, weights)
        for values, block in blocks:
            to.value[:] += block.weighted(value_of(values)).sum(axis=1)
        for jet, block in (jets := [pair for pair in blocks if type(pair[0]) is Jet]):
            block.add(jet, to.gradient, to.hessian)
        for jet, block in self._unwound(jets) if to.hessian.size else ():
            # The gradient has all of it already.
            block.add(jet, np.zeros_like(to.gradient), to.hessian)

    def slopes_by_row(self, summands: Sequence[Summand], i: int) -> np.ndarray:
        """Return the slope of the summands' total by each row's value of one predictor."""
        blocks = self._blocks_of(summands, None)
        found = (
            block.weighted(jet.grad[i]) for jet, block in [*blocks, *self._unwound(blocks)] if i in jet.grad
        )
        return sum(found, np.zeros((self.count, self.nobs)))


class Stretch(NamedTuple):
    """Some rows, which give about `size` summands from their span and the copula's parameters."""

    rows: np.ndarray
    size: int
    summands: Callable[[Tape, Span, Sequence[Real]], Sequence[Summand]]


class GroupObjective(Objective):
    """A copula's log-likelihood over the rows of groups.

    Parameters
    ----------
    predictors : sequence of Predictor
    seen : callable
        Gives the span of some rows and the copula's parameters, from the parameters of all `predictors`.
    stretches : callable
        Gives the stretches of about so many values.
    weights : ndarray, optional
    own : Objective, optional
        A sum over single rows to add, whose coefficients come first.
    """

    def __init__(
        self,
        predictors: Sequence[Predictor],
        seen: Callable[[Pick, list[Real]], tuple[Span, Sequence[Real]]],
        stretches: Callable[[int], Iterator[Stretch]],
        weights: np.ndarray | None,
        coupled: int = 0,
        own: Objective | None = None,
    ) -> None:
        super().__init__(predictors, no_summands, predictors[0].nobs, weights, coupled)
        self.seen, self.stretches, self.own = seen, stretches, own

    def _taped(
        self, coefs: np.ndarray, members: np.ndarray, order: int
    ) -> Iterator[tuple[slice, np.ndarray, Pick, Tape, Sequence[Summand]]]:
        for rows, size, summands in self.stretches(self.block):
            predictors = [predictor.on_rows(rows) for predictor in self.predictors]
            for part in slices(len(coefs), self.block // size):

                def pick(
                    array: np.ndarray, chosen: np.ndarray = members[part], rows: np.ndarray = rows
                ) -> np.ndarray:
                    array = array if array.shape[1] == 1 else array.take(rows, axis=1)
                    return array if len(array) == 1 else array[chosen]

                tape = Tape(predictors, len(rows), part.stop - part.start)
                span, params = self.seen(pick, tape.parameters(coefs[part], ALL, order))
                yield part, rows, pick, tape, summands(tape, span, params)

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        found = Evaluation.zeros(len(coefs), self.size, order)
        members = np.arange(len(coefs)) if members is None else members
        for part, _, pick, tape, summands in self._taped(coefs, members, order):
            weights = None if self.weights is None else pick(self.weights)
            tape.add(summands, weights, Evaluation(*(array[part] for array in found)))
        value, gradient, half = found
        hessian = half + half.swapaxes(1, 2)
        if self.own is not None:
            first = slice(self.own.size)
            own = self.own(coefs[:, first], members, order)
            value += own.value
            gradient[:, first] += own.gradient
            hessian[:, first, first] += own.hessian
        return Evaluation(value, gradient, hessian)

    @quiet
    def rows(self, coefs: np.ndarray) -> np.ndarray:
        """Return the summands that each row owns. Only their totals over groups have a meaning."""
        result = np.zeros((len(coefs), self.nobs))
        for part, rows, _, _, summands in self._taped(coefs, np.arange(len(coefs)), 0):
            for values, owners in summands:
                np.add.at(result[part].T, rows[owners], values.T)
        return result if self.own is None else result + self.own.rows(coefs[:, : self.own.size])

    @quiet
    def slopes_by_row(self, coefs: np.ndarray, i: int) -> np.ndarray:
        """Return the copula's unweighted slope by each row's value of one predictor, for a batch."""
        result = np.zeros((len(coefs), self.nobs))
        for part, rows, _, tape, summands in self._taped(coefs, np.arange(len(coefs)), 1):
            result[part, rows] += tape.slopes_by_row(summands, i)
        return result

    @quiet
    def scores(self, coefs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the gradient of `rows`."""
        result = np.zeros((self.nobs, self.size), order="F") if out is None else out
        if self.own is not None:
            self.own.scores(coefs[: self.own.size], result[:, : self.own.size])
        for _, rows, _, tape, summands in self._taped(coefs[None], np.zeros(1, int), 1):
            for values, owners in (summand for summand in summands if type(summand.values) is Jet):
                slopes, columns = tape.slopes(values, len(owners))
                for j, slope in zip(range(columns.start, columns.stop), slopes[0]):
                    result[rows, j] += np.bincount(owners, slope, len(rows))
        return result
