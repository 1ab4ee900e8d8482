"""The columns of unpenalised terms: patsy's order, contrasts and names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
import patsy
from patsy.build import _make_subterm_infos

from copmodels.errors import DataError, FormulaError
from copmodels.formula.factors import Factor
from copmodels.formula.habits import USAGE
from copmodels.formula.limits import MAX_COLUMNS, quoted, quoted_list
from copmodels.formula.terms import Term

# One factor's share of a column: its code and, for each level, its value; or the index of a numeric column.
_Ingredient = tuple[str, np.ndarray | int | None]


@dataclass(frozen=True)
class Coding:
    """How to make each column from the factors' values."""

    names: list[str]
    recipes: list[tuple[_Ingredient, ...]]
    terms: dict[str, slice]
    references: dict[str, str]

    @cached_property
    def _entered(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for j, recipe in enumerate(self.recipes):
            for code, _ in recipe:
                found.setdefault(code, []).append(j)
        return found

    def columns_with(self, codes: Collection[str]) -> list[int]:
        """Return the columns that any of some factors enter."""
        return sorted({j for code in codes for j in self._entered.get(code, ())})

    def fill(
        self, out: np.ndarray, values: Mapping[str, np.ndarray], only: Sequence[int] | None = None
    ) -> None:
        """Write the columns, or `only` some, into `out`, one at a time, so that temporaries stay small."""
        for j, recipe in enumerate(self.recipes if only is None else [self.recipes[k] for k in only]):
            column: np.ndarray | float = 1.0
            for place, (code, pick) in enumerate(recipe):
                if isinstance(pick, np.ndarray):
                    piece = pick.take(values[code])
                else:
                    piece = values[code] if pick is None else values[code][:, pick]
                column = column * piece if place else piece
            out[:, j] = column


def refuse_width(width: int, factors: Sequence[Factor], where: str) -> None:
    """Raise if a design of at least `width` columns is past the limit."""
    if width > MAX_COLUMNS:
        widest = max(factors, key=lambda factor: factor.width)
        cause = f" {quoted(widest.code)} has {widest.width:,} levels: is it an ID, or numbers held as text?"
        raise DataError(
            f"The design{where} needs {width:,} or more columns; the limit is {MAX_COLUMNS:,}."
            f"{cause if widest.levels and widest.width > 40 else ''}"
        )


def _check_factors(terms: Sequence[Term], factors: Mapping[str, Factor], where: str) -> None:
    """Refuse what cannot be coded, before any contrast matrix is made."""
    least = 0
    for term in terms:
        members = [factors[code] for code in term]
        for factor in members:
            factor.refuse_time()
            if factor.levels is not None and factor.width < 2:
                raise DataError(
                    f"The factor {quoted(factor.code)}{where} is constant: its only level in the rows used "
                    f"is {quoted_list(factor.levels)}. Remove it."
                )
        # The design spans every cell of each term, and each term adds at least its reduced coding.
        refuse_width(prod(factor.width for factor in members), members, where)
        least += prod(factor.width - (factor.levels is not None) for factor in members)
    refuse_width(least, list(factors.values()), where)


def _options(factor: Factor, contrast: patsy.ContrastMatrix | None) -> list[tuple[str, _Ingredient]]:
    code = factor.code
    if contrast is not None:
        if len(contrast.matrix) != factor.width:
            raise FormulaError(
                f"The contrast of {quoted(code)} needs a row for each of {factor.width} levels."
            )
        columns = zip(contrast.column_suffixes, contrast.matrix.T)
        return [(code + suffix, (code, np.ascontiguousarray(column))) for suffix, column in columns]
    if factor.values.ndim == 1:
        return [(code, (code, None))]
    return [(f"{code}[{j}]", (code, j)) for j in range(factor.width)]


def code_terms(terms: Sequence[Term], factors: Mapping[str, Factor], where: str) -> Coding:
    """Lay out the columns of `terms`, among which ``()`` is the intercept."""
    _check_factors(terms, factors, where)
    numeric = {code: factor.width for code, factor in factors.items() if factor.levels is None}
    categorical = {code: (f.levels, f.contrast) for code, f in factors.items() if f.levels is not None}
    try:
        # patsy's public builders would evaluate every factor again, row by row for text.
        layout = _make_subterm_infos([patsy.Term(term) for term in terms], numeric, categorical)
    except Exception as error:  # A contrast is the caller's code, and may raise anything.
        custom = [code for code, factor in factors.items() if factor.contrast is not None]
        raise FormulaError(
            f"Cannot use the contrast of {quoted_list(custom)}{where}: {error}. {USAGE['C']}"
        ) from error
    coding = Coding([], [], {}, {})
    for term, subterms in layout.items():
        start = len(coding.names)
        for subterm in subterms:
            options = [
                _options(factors[code], subterm.contrast_matrices.get(code)) for code in subterm.factors
            ]
            for backwards in product(*reversed(options)):  # The first factor varies fastest.
                coding.names.append(":".join(name for name, _ in backwards[::-1]) or "Intercept")
                coding.recipes.append(tuple(ingredient for _, ingredient in backwards[::-1]))
            for code, contrast in subterm.contrast_matrices.items():
                zero_rows = np.flatnonzero(~contrast.matrix.any(axis=1))
                if zero_rows.size:
                    coding.references[code] = str(categorical[code][0][zero_rows[0]])
        coding.terms[":".join(term.factors) or "Intercept"] = slice(start, len(coding.names))
    return coding
