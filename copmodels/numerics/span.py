"""What is known of an observation on the probability scale: a point, or an interval."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from copmodels.numerics.branches import where
from copmodels.numerics.jet import Floats, Mask, Real, value_of
from copmodels.numerics.special import log1mexp, log_expit, softplus


class Span(NamedTuple):
    """Each row's place in its margin, as log-odds.

    Attributes
    ----------
    lower, upper : array or Jet
        The ends. They are one object where no row has two distinct finite ends, and hold a finite
        stand-in on an open side.
    open_below, open_above : bool or array
        Whether the interval reaches probability 0, or 1.
    exact : bool or array
        Whether the row is a point, at `upper`.
    """

    lower: Real
    upper: Real
    open_below: Mask = False
    open_above: Mask = False
    exact: Mask = False

    @classmethod
    def point(cls, x: Real) -> Span:
        """Return the span of continuous observations."""
        return cls(x, x, exact=True)

    @classmethod
    def between(cls, lower: Real, upper: Real, exact: Mask = False) -> Span:
        """Return the span between log-odds that may be infinite."""
        below, above = value_of(lower) == -np.inf, value_of(upper) == np.inf
        if np.all((below ^ above) | exact):
            edge = where(above, lower, upper)
            return cls(edge, edge, below, above, exact)
        return cls(where(below, 0.0, lower), where(above, 0.0, upper), below, above, exact)

    def with_ends(self, function: Callable[[Real], Real]) -> Span:
        """Return the span with an increasing function applied to its ends."""
        lower = function(self.lower)
        return self._replace(lower=lower, upper=lower if self.upper is self.lower else function(self.upper))

    def indexed(self, function: Callable[[Real], Real]) -> Span:
        """Return the span with an indexing function applied to all that varies by row."""
        masks = [mask if np.ndim(mask) == 0 else function(mask) for mask in self[2:]]
        return Span(*self.with_ends(function)[:2], *masks)

    def reversed(self) -> Span:
        """Return the span of one less the probability."""
        turned = self.with_ends(np.negative)
        return Span(turned.upper, turned.lower, self.open_above, self.open_below, self.exact)

    def hidden(self, unseen: np.ndarray | None) -> Span:
        """Return the span with nothing known of the rows of a mask, which keep their ends as stand-ins."""
        if unseen is None:
            return self
        below, above = self.open_below | unseen, self.open_above | unseen
        return self._replace(open_below=below, open_above=above, exact=self.exact & ~unseen)

    def where_seen(self, rows: np.ndarray | slice) -> Span:
        """Return some rows of a `hidden` span. Any of them that is still unseen becomes a point."""
        span = self.indexed(lambda array: array[:, rows] if array.shape[1] > 1 else array)
        unseen = np.asarray(span.open_below & span.open_above)
        if np.all(span.exact | unseen):
            return Span.point(span.upper)
        exact = span.exact | unseen if np.any(span.exact | unseen) else False
        return Span(span.lower, span.upper, span.open_below & ~unseen, span.open_above & ~unseen, exact)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of the ends, infinite where open."""
        lower = np.where(self.exact, value_of(self.upper), value_of(self.lower))
        return np.where(self.open_below, -np.inf, lower), np.where(
            self.open_above, np.inf, value_of(self.upper)
        )

    def edges(self) -> list[tuple[Real, Floats]]:
        """Return the finite ends, each with the sign by which it enters a difference of CDFs."""
        above, below = 1.0 - self.open_above, self.open_below - 1.0
        if self.lower is self.upper:
            return [(self.upper, above + below)]
        return [(self.upper, above), (self.lower, below)]

    def log_probability(self) -> Real:
        """Return the log of each interval's length, without cancellation in either tail."""
        if self.lower is self.upper:
            return -softplus(self.upper * np.where(self.open_above, 1.0, -1.0))
        return (
            where(self.open_above, 0.0, log_expit(self.upper))
            - where(self.open_below, 0.0, softplus(self.lower))
            + where(self.open_above | self.open_below, 0.0, log1mexp(self.lower - self.upper))
        )

    def at(self, share: Floats) -> Floats:
        """Return the log-odds of the point a given share, itself as log-odds, along each interval."""
        if self.exact is True:
            return self.upper
        lower, upper = self.limits()
        before, after = log_expit(-share), log_expit(share)
        log_p = np.logaddexp(log_expit(lower) + before, log_expit(upper) + after)
        return log_p - np.logaddexp(log_expit(-lower) + before, log_expit(-upper) + after)
