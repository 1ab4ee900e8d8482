"""Design matrices."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.errors import DataError, FormulaError
from copmodels.formula.coding import code_terms, refuse_width
from copmodels.formula.columns import spread
from copmodels.formula.factors import Factor, Scope
from copmodels.formula.fingerprint import fingerprint, require_match
from copmodels.formula.groupings import RandomBlock
from copmodels.formula.limits import quoted, rows
from copmodels.formula.program import require_finite
from copmodels.formula.rank import refuse_collinear, triangular_root
from copmodels.formula.smooths import Growth, Smooth, SmoothBlock
from copmodels.formula.source import DataLike
from copmodels.formula.state import State
from copmodels.formula.terms import RandomTerm, RightSide, Term


def _with_main_effects(side: RightSide, scope: Scope) -> list[Term]:
    """Return the plain terms, and each ``by=`` factor that they lack: its curves are centred."""
    terms = list(side.terms)
    for by in (scope.factor(smooth.by) for smooth in side.smooths if smooth.by):
        mains = (scope.factor(term[0]) for term in terms if len(term) == 1)
        if by.levels and not any(main.variables == by.variables and main.width == by.width for main in mains):
            terms.append((by.code,))
    return terms


def _shifted(columns: slice, by: int) -> slice:
    return slice(columns.start - by, columns.stop - by)


class Design:
    """The design matrix of one right side, and the means to build it on new rows.

    Parameters
    ----------
    side : RightSide
    scope : Scope
    intercept : bool
    label : str
    growth : mapping
        How far its smooths have grown.
    saved : mapping, optional
        What `to_state` gave. The design then learns nothing afresh, and must match the fingerprint.

    Attributes
    ----------
    names : list of str
        The columns' names: patsy's, in patsy's order, then those of the smooths.
    matrix : ndarray of shape (n, k)
        Floats in Fortran order.
    offset : ndarray of shape (n,), or None
        The sum of the offsets.
    terms : dict
        The columns of each term, as a slice.
    variables : tuple of str
        The data columns read, those of offsets included.
    references : dict
        The reference level of each factor that has one.
    smooths : tuple of Smooth
        The penalised curves and surfaces.
    random : tuple of RandomBlock
        The random effects, which have no columns in `matrix`.
    has_intercept : bool
        Whether the first column is the intercept.
    is_constant : bool
        Whether the predictor is the same in every row: no term but the intercept, and no offset.
    root : ndarray of shape (k, k)
        The upper-triangular R with R'R = X'X/n plus the smooths' penalties.
    """

    # Overflow is reported by the checks that follow it, by name.
    @np.errstate(all="ignore")
    def __init__(
        self,
        side: RightSide,
        scope: Scope,
        *,
        intercept: bool,
        label: str,
        growth: Growth,
        saved: State | None = None,
    ) -> None:
        where = f" in the part for {quoted(label)}" if label else f" in {quoted(side.text)}"
        self._scope, self.side, self._growth = scope, side, growth
        # An unwanted intercept is still built, so that factors are coded and checked against it.
        self._hidden = int(not intercept)
        self.is_constant = side.is_empty
        self._lay_out(side, where, saved)
        names = list(self._coding.names)
        self.terms = {name: _shifted(span, self._hidden) for name, span in self._coding.terms.items()}
        smooths: list[Smooth] = []
        for block in self._blocks:
            for smooth in block.smooths(len(names) - self._hidden):
                smooths.append(smooth)
                self.terms[smooth.name] = smooth.columns
                names += [f"{smooth.name}[{j + 1}]" for j in range(len(smooth.penalty))]
        penalty = np.concatenate([np.zeros(len(self._coding.names)), *(smooth.penalty for smooth in smooths)])
        self._check_size(names, int(np.sum(penalty == 0)), where)
        self._width = len(names)
        matrix, self.offset = self._assemble({code: f.values for code, f in self._factors.items()}, scope.n)
        if self._hidden:
            del self.terms["Intercept"]
        self.names = names[self._hidden :]
        self.matrix = matrix[:, self._hidden :]
        self.has_intercept = side.intercept and intercept
        self.smooths = tuple(smooths)
        self.references = self._coding.references
        self._read = tuple(dict.fromkeys(name for f in self._factors.values() for name in f.variables))
        self.random = tuple(self._random_block(term, label, where, saved) for term in side.random)
        grouped = (name for block in self.random for name in (*block.design.variables, *block.variables))
        self.variables: tuple[str, ...] = tuple(dict.fromkeys([*self._read, *grouped]))
        if saved is None:
            self.root = self._checked_root(matrix, penalty, names, where)
        else:
            require_match(self.matrix, saved["fingerprint"], self.names)
            require_match(self._offset_column, saved["offset_fingerprint"], [" + ".join(side.offsets)])
            self.root = saved["root"]

    @property
    def covariates(self) -> list[str]:
        """Its `variables`, but for those that only name the groups of random effects."""
        return [name for name in self.variables if name not in self._scope.context.groupings]

    def _random_block(self, term: RandomTerm, label: str, where: str, saved: State | None) -> RandomBlock:
        known = None if saved is None else saved["random"][term.name]
        effects = Design(term.effects, self._scope, intercept=True, label=label, growth={}, saved=known)
        return RandomBlock(term, self._scope, effects, where)

    def _checked_root(
        self, matrix: np.ndarray, penalty: np.ndarray, names: list[str], where: str
    ) -> np.ndarray:
        root = np.ones((1, 1))
        if not self.is_constant:
            root = triangular_root(matrix, self._scope.n * penalty) / np.sqrt(self._scope.n)
            refuse_collinear(root, names, where)
        return triangular_root(root[:, 1:], np.zeros(len(names) - 1)) if self._hidden else root

    def require_rank_on(self, seen: np.ndarray, where: str) -> None:
        """Raise unless the rows of a mask tell its unpenalised columns apart."""
        smooth = {j for smooth in self.smooths for j in range(len(self.names))[smooth.columns]}
        plain = [j for j in range(len(self.names)) if j not in smooth]
        if not self.is_constant and plain:
            matrix = np.column_stack([np.ones((seen.sum(), self._hidden)), self.matrix[seen][:, plain]])
            names = ["Intercept"] * self._hidden + [self.names[j] for j in plain]
            refuse_collinear(triangular_root(matrix, np.zeros(len(names))), names, where)

    @cached_property
    def transform(self) -> np.ndarray:
        """The inverse of `root`: it takes standardised coefficients to those of the columns."""
        return np.linalg.inv(self.root)

    @cached_property
    def basis(self) -> np.ndarray:
        """The matrix in standardised coordinates: its columns are orthogonal and of unit mean square."""
        return self.matrix if self.is_constant else (self.transform.T @ self.matrix.T).T

    def columns_of(self, span: slice) -> np.ndarray:
        """Return some columns of `matrix`."""
        return self.matrix[:, span]

    def factor(self, code: str) -> Factor:
        """Return one factor of its terms."""
        return self._factors[code]

    def factors_of(self, name: str) -> list[Factor]:
        """Return the factors that read a column, but for the groups of random effects."""
        slopes = [factor for block in self.random for factor in block.design.factors_of(name)]
        return list(dict.fromkeys([*(f for f in self._factors.values() if name in f.variables), *slopes]))

    @property
    def _offset_column(self) -> np.ndarray:
        return np.empty((self._scope.n, 0)) if self.offset is None else self.offset[:, None]

    def to_state(self) -> dict[str, object]:
        """Return what the design learned from its rows, and the fingerprints of what it made of them."""
        return {
            "rhs": self.side.text,
            "intercept": not self._hidden,
            "growth": dict(self._growth),
            "root": self.root,
            "splines": [block.to_state() for block in self._blocks],
            "random": {block.name: block.design.to_state() for block in self.random},
            "fingerprint": fingerprint(self.matrix),
            "offset_fingerprint": fingerprint(self._offset_column),
        }

    def _lay_out(self, side: RightSide, where: str, saved: State | None) -> None:
        scope = self._scope
        terms = _with_main_effects(side, scope)
        if side.intercept or self._hidden:
            terms = [(), *terms]
        if not terms and side.is_empty:
            raise FormulaError(f"There is no term{where}. Write 1 for a constant, or give an offset().")
        self._factors: dict[str, Factor] = {code: scope.factor(code) for term in terms for code in term}
        self._coding = code_terms(terms, self._factors, where)
        self._blocks: list[SmoothBlock] = []
        width = len(self._coding.names)
        refuse_width(width, list(self._factors.values()), where)
        for number, smooth in enumerate(side.smooths):
            known = None if saved is None else saved["splines"][number]
            self._blocks.append(block := SmoothBlock(smooth, scope, self._growth, known))
            self._factors.update({factor.code: factor for factor in block.factors})
            width += block.width
            refuse_width(width, block.factors, where)
        self._offsets = side.offsets
        for code in side.offsets:
            self._factors[code] = scope.factor(code)
            self._factors[code].require_numbers("an offset")

    def _check_size(self, names: list[str], unpenalised: int, where: str) -> None:
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise FormulaError(f"The column {quoted(name)} appears twice{where}. Remove the duplicate term.")
        if unpenalised > self._scope.n:
            name, span = max(self.terms.items(), key=lambda term: term[1].stop - term[1].start)
            size = span.stop - span.start
            cause = f", {size:,} of them for {quoted(name)}" if size > 1 else ""
            raise DataError(
                f"There are more coefficients than rows{where}: {unpenalised:,}{cause}, against "
                f"{rows(self._scope.n)}. Remove terms or merge levels."
            )

    def _assemble(self, values: Mapping[str, np.ndarray], n: int) -> tuple[np.ndarray, np.ndarray | None]:
        for code, factor in self._factors.items():
            if factor.levels is None:
                require_finite(values[code], code)
        matrix = np.empty((n, self._width), order="F")
        self._coding.fill(matrix, values)
        start = len(self._coding.names)
        for block in self._blocks:
            block.fill(matrix[:, start : start + block.width], values)
            start += block.width
        offset = np.sum([values[code] for code in self._offsets], axis=0) if self._offsets else None
        return matrix, offset

    @np.errstate(all="ignore")
    def build(self, frame: DataLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the matrix and the offset on new rows, which are NaN where a variable is missing."""
        columns, complete = self._scope.complete_rows(frame, self._read)
        n = int(complete.sum())
        matrix, offset = self._assemble({code: f.on(columns, n) for code, f in self._factors.items()}, n)
        for j in np.flatnonzero(~np.isfinite(matrix).all(axis=0)).tolist():  # A product may overflow.
            require_finite(matrix[:, j], self.names[j - self._hidden])
        matrix = np.asfortranarray(spread(matrix[:, self._hidden :], complete))
        return matrix, None if offset is None else spread(offset, complete)

    @np.errstate(all="ignore")
    def rebuild(self, changes: Mapping[str, object]) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the positions and the values of the columns that some changes to the training rows reach.

        That is None unless the changes enter plain terms alone, and leave them finite.
        """
        factors = {code: f for code, f in self._factors.items() if not changes.keys().isdisjoint(f.variables)}
        others = {*self._offsets, *(factor.code for block in self._blocks for factor in block.factors)}
        if others & factors.keys():
            return None
        read = {name: self._scope.columns[name] for factor in factors.values() for name in factor.variables}
        frame = pd.DataFrame(
            {name: changes.get(name, own) for name, own in read.items()}, range(self._scope.n)
        )
        columns, complete = self._scope.complete_rows(frame, read)
        if not complete.all():
            return None
        values = {code: factor.values for code, factor in self._factors.items()}
        values |= {code: factor.on(columns, self._scope.n) for code, factor in factors.items()}
        places = self._coding.columns_with(factors)
        self._coding.fill(matrix := np.empty((self._scope.n, len(places)), order="F"), values, places)
        return (np.array(places) - self._hidden, matrix) if np.isfinite(matrix).all() else None
