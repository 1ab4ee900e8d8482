"""A stage's coefficients, split into the effects of its leading grouping and the rest.

The leading grouping is the one with most levels. Its levels share no row, so each is dealt with alone, and
only the *kept* coefficients ever meet in one matrix. Those include the effects of any other, minor, grouping.
A minor grouping's random effects are kept as L⁻¹u, times their predictor's unit, so that a variance of zero
is an ordinary point.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from copmodels.engine.levels import Levels, Loading, RandomLevels
from copmodels.engine.matrices import Entries, assembled
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.terms import Term


class Placed(NamedTuple):
    """A term, with the number of its predictor and the positions of its coefficients."""

    predictor: int
    term: Term
    columns: np.ndarray


def placed_terms(predictors: Sequence[Predictor]) -> list[Placed]:
    """Return every term of some predictors."""
    terms = [(j, term) for j, predictor in enumerate(predictors) for term in predictor.terms]
    places = laid_out(term.size for _, term in terms)
    return [Placed(j, term, np.arange(own.start, own.stop)) for (j, term), own in zip(terms, places)]


class Grouping:
    """The effects that the levels of one grouping have in some predictors.

    Attributes
    ----------
    terms : list of Levels
    owners, units : ndarray
        The predictor of each effect, and its unit.
    columns : ndarray, shape (levels, effects)
        Where the effects lie among the coefficients of those predictors.
    loadings, takers, sources : ndarray
        Where each entry of L lies among them, and its row and its column.
    """

    def __init__(self, name: str, predictors: Sequence[Predictor]) -> None:
        every = placed_terms(predictors)
        own = [p for p in every if isinstance(p.term, Levels) and p.term.effect.grouping == name]
        self.terms = [p.term for p in own if isinstance(p.term, Levels)]
        self.owners = np.array([p.predictor for p in own])
        self.units = np.array([predictors[j].unit for j in self.owners])
        self.columns = np.column_stack([p.columns for p in own])
        self.codes, self.is_random = self.terms[0].codes, isinstance(self.terms[0], RandomLevels)
        self.count, self.dim = self.columns.shape
        numbers = {term.effect: a for a, term in enumerate(self.terms)}
        entries = [
            (p.columns[0], numbers[p.term.effect], numbers[p.term.source])
            for p in every
            if isinstance(p.term, Loading) and p.term.source in numbers
        ]
        self.loadings, self.takers, self.sources = np.array(entries, int).reshape(-1, 3).T

    def root(self, values: np.ndarray) -> np.ndarray:
        """Return L, given the `values` of its `loadings`. Fixed effects are only scaled by it."""
        root = np.zeros((self.dim, self.dim)) if self.is_random else np.diag(self.units)
        root[self.takers, self.sources] = values
        return root

    def latent(self, coefs: np.ndarray) -> np.ndarray:
        """Return each level's z, from all the coefficients."""
        if not self.is_random:
            return coefs[self.columns] / self.units
        scaled = self.root(coefs[self.loadings]) / self.units[:, None]
        return coefs[self.columns] / self.units @ np.linalg.pinv(scaled, 1e-9).T


def groupings_of(predictors: Sequence[Predictor]) -> list[Grouping]:
    """Return the groupings of some predictors, the one with most levels first."""
    names = (p.term.effect.grouping for p in placed_terms(predictors) if isinstance(p.term, Levels))
    return sorted((Grouping(name, predictors) for name in dict.fromkeys(names)), key=lambda g: -g.count)


class Layout:
    """The coefficients of a stage that has groupings.

    Attributes
    ----------
    leading : Grouping
    predictors : list of Predictor
        The stage's, with only the kept terms.
    places, kept_at : ndarray
        Where each kept coefficient lies among the stage's, and each of those among the kept ones.
    minors : list of Grouping
        The other random groupings, among the kept coefficients.
    loadings : ndarray
        The kept positions of the leading grouping's loadings.
    """

    def __init__(self, predictors: Sequence[Predictor]) -> None:
        self.whole, self._groupings = predictors, groupings_of(predictors)
        self.leading, every = self._groupings[0], placed_terms(predictors)
        # A loading on an effect of another stage has no part in this one.
        used = {column for grouping in self._groupings for column in grouping.loadings}
        kept = [
            p
            for p in every
            if p.term not in self.leading.terms and (not isinstance(p.term, Loading) or p.columns[0] in used)
        ]
        self.predictors = [
            Predictor(old.parameter, [p.term for p in kept if p.predictor == j], old.offset, old.unit)
            for j, old in enumerate(predictors)
        ]
        self.places = np.concatenate([p.columns for p in kept])
        self.size, self.kept_at = len(self.places), np.full(sum(p.size for p in predictors), -1)
        self.kept_at[self.places] = np.arange(self.size)
        self.minors = [grouping for grouping in groupings_of(self.predictors) if grouping.is_random]
        self.loadings = self.kept_at[self.leading.loadings]

    def of_kind(self, kind: type[Term] | tuple[type[Term], ...]) -> np.ndarray:
        """Tell which kept coefficients belong to terms of a kind."""
        terms = [term for predictor in self.predictors for term in predictor.terms]
        return np.repeat([isinstance(term, kind) for term in terms], [term.size for term in terms])

    @cached_property
    def ordinary(self) -> np.ndarray:
        """The kept coefficients that are neither random effects nor their loadings."""
        return np.flatnonzero(~self.of_kind((RandomLevels, Loading)))

    @property
    def diagonal(self) -> np.ndarray:
        """The kept positions of the loadings of effects on their own z."""
        return np.concatenate([self.kept_at[g.loadings[g.takers == g.sources]] for g in self._groupings])

    def kept(self, coefs: np.ndarray) -> np.ndarray:
        """Return the kept coefficients, from the stage's."""
        kept = coefs[self.places]
        for minor in self.minors:
            kept[minor.columns] = minor.latent(kept) * minor.units
        return kept

    def centred(self, kept: np.ndarray) -> np.ndarray:
        """Return the kept coefficients with the minor groupings' effects as they are."""
        centred = kept.copy()
        for minor in self.minors:
            centred[minor.columns] = kept[minor.columns] / minor.units @ minor.root(kept[minor.loadings]).T
        return centred

    def jacobian(self, kept: np.ndarray) -> sparse.csr_array:
        """Return the derivative of `centred`."""
        plain = np.flatnonzero(~self.of_kind(RandomLevels))
        entries: list[Entries] = [(1.0, plain, plain)]
        for minor in self.minors:
            rows, sources = minor.columns[:, minor.takers], minor.columns[:, minor.sources]
            entries.append((kept[minor.loadings] / minor.units[minor.sources], rows, sources))
            entries.append((kept[sources] / minor.units[minor.sources], rows, minor.loadings))
        return assembled((self.size, self.size), *entries)

    def expanded(self, kept: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Return the stage's coefficients, from the kept ones and the leading grouping's `effects`."""
        coefs = np.zeros(len(self.kept_at))
        coefs[self.places], coefs[self.leading.columns] = self.centred(kept), effects
        return coefs
