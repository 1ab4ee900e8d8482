"""Whether the data favour a variable's own numbers over its score, as a cause or as a response.

Two scales of a cause are compared in the regression that holds both (Mizon and Richard 1986).
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from scipy import special

from copmodels.engine.weights import Weights
from copmodels.margins.ranked import Residuals
from copmodels.models.path.latent.scales import Limits, Scale, Thresholds, Transformation
from copmodels.models.path.specification import PathSpecification, is_normal
from copmodels.numerics.branches import quiet
from copmodels.numerics.tails import normal_score

# An equation is judged on at most so many rows, and only with at least so many, and so many for each column.
MOST_ROWS, FEWEST_ROWS, COLUMN_ROWS = 20_000, 40, 4
LIMITS = Limits(25, 1e-8)
# The usual levels of a chi-square on 2 df, and the lead by which one such statistic is clearly under another.
SUSPECT, REFUTED, LEAD = special.chdtri(2, 0.005), special.chdtri(2, 0.001), special.chdtri(1, 0.05)


class _Rows:
    """The weights of some rows, and least squares on them."""

    def __init__(self, weights: Weights, rows: np.ndarray) -> None:
        self.weights, self.copies = weights.per_row[rows], weights.copies[rows]
        self.count, self.shares = self.copies.sum(), self.weights / self.weights.sum()

    def standard(self, values: np.ndarray) -> np.ndarray:
        values = values - self.shares @ values
        return values / (np.sqrt(self.shares @ values**2) or 1.0)

    def ranked(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(normal_score(Residuals(values, self.weights).standard_log_odds(values)))

    def regressed(self, y: np.ndarray, columns: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Return the slopes, their covariance if the errors are alike, and the residuals."""
        design = np.array([*columns, np.ones(len(y))])
        pulls = np.linalg.pinv((design * self.shares) @ design.T, 1e-10, hermitian=True) @ design
        slopes, own = pulls @ (self.shares * y), self.shares / self.copies
        errors = y - slopes @ design
        variance = self.shares @ errors**2 / (1 - len(design) / self.count)
        return slopes, variance * (pulls * self.shares * own) @ pulls.T, errors

    def mean_test(self, values: np.ndarray) -> float:
        """Return the chi-square that the mean of values with a unit variance is zero."""
        return (self.shares @ values) ** 2 / (self.shares**2 / self.copies).sum()

    def abnormality(self, errors: np.ndarray) -> float:
        """Return the statistic of Jarque and Bera."""
        z = self.standard(errors)
        return self.mean_test(z**3) / 6 + self.mean_test(z**4 - 3) / 24

    def unlikeness(self, y: np.ndarray, errors: np.ndarray) -> float:
        """Return a chi-square on 2 df that residuals neither bend nor spread along the fitted values."""
        line, place = self.standard(self.ranked(y - errors)), self.standard(self.ranked(errors))
        bend, spread = self.standard(line**2), self.standard(np.abs(place))
        return self.mean_test(place * bend) + self.mean_test(spread * line)


def _without(slopes: np.ndarray, cov: np.ndarray, places: list[int]) -> tuple[float, np.ndarray]:
    """Return Wald's statistic that some slopes are zero, and all the slopes if they are."""
    pull = np.linalg.pinv(cov[np.ix_(places, places)]) @ slopes[places]
    return slopes[places] @ pull, slopes - cov[:, places] @ pull


class Evidence:
    """What a model's complete rows say of the scales of some of its variables.

    Parameters
    ----------
    spec : PathSpecification
    open_ : collection of int
        The columns whose scale is in question.
    among : ndarray
        The mask of the rows to use.

    Attributes
    ----------
    as_cause : dict
        By column, the chi-square that its numbers add to its score, less that of what its score adds to them.
    stakes : dict
        By thresholded column, the most standard errors by which that choice moves another path.
    additive, multiplicative : set
        The moderated responses whose terms add on their own scale, or its log, and not under their transform.
    """

    @quiet
    def __init__(self, spec: PathSpecification, open_: Collection[int], among: np.ndarray) -> None:
        self.spec, self.open, structure = spec, set(open_), spec.structure
        self.as_cause: dict[int, float] = defaultdict(float)
        self.stakes: dict[int, float] = defaultdict(float)
        self.additive: set[int] = set()
        self.multiplicative: set[int] = set()
        values = {v: spec.values(v) for v in range(structure.size) if v not in structure.products}
        total = sum(values.values(), np.zeros(spec.nobs))
        rows = np.flatnonzero(among & ~np.isnan(total) & (spec.weights.per_row > 0))
        if len(rows) > MOST_ROWS:
            # Rows are picked by their values, so that their order does not matter.
            rows = rows[np.argsort(total[rows])[np.linspace(0, len(rows) - 1, MOST_ROWS).astype(int)]]
        self.rows, self.values = _Rows(spec.weights, rows), {v: x[rows] for v, x in values.items()}
        if self.rows.count < FEWEST_ROWS or any(np.ptp(self.values[v]) == 0 for v in spec.places):
            return
        self.numbers: list[np.ndarray] = []
        self.scores: list[np.ndarray] = []
        for v in range(structure.size):
            self._add(v)

    def _scale(self, v: int) -> Scale | None:
        if v not in self.spec.places or is_normal(self.spec.margins[self.spec.places[v]]):
            return None
        values, weights = self.values[v], self.rows.weights
        if v in self.spec.thresholded:
            return Thresholds(values, weights, [np.arange(len(values))])
        return Transformation(values, weights, self.rows.count)

    def _scored(self, scale: Scale, columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return a variable's expected and working scores, given some columns."""
        design = [column[None] for column in columns]
        found = scale.scores(scale.solve(design, self.rows.weights[None], None, LIMITS).params, design)
        return np.nan_to_num(found.expected[0]), np.nan_to_num(found.working[0])

    def _add(self, v: int) -> None:
        """Judge a column's equation, and then hold its numbers and its scores for those that follow."""
        structure, standard = self.spec.structure, self.rows.standard
        if v in structure.products:
            for columns in (self.numbers, self.scores):
                columns.append(standard(np.prod([columns[u] for u in structure.factors[v]], axis=0)))
            return
        scale, given = self._scale(v), sorted({*structure.covariates, *structure.parents[v]})
        if v in structure.responses:
            self._judge(v, scale, given)
        score = self.values[v]
        if scale is not None and any(v in causes for causes in structure.causes):
            # A continuous score is a function of the value alone, which the covariates help to find.
            known = given if isinstance(scale, Thresholds) else structure.covariates
            score = self._scored(scale, [self.scores[u] for u in known])[0] if known else self._alone(scale)
        self.scores.append(standard(score))
        is_ranked = isinstance(scale, Transformation) and not structure.covariates
        if is_ranked and self.rows.abnormality(self.values[v]) < REFUTED:
            # A normal variable's numbers are its scores, and only their noise could tell them apart.
            self.open.discard(v)
        self.numbers.append(standard(self.values[v]) if v in self.open else self.scores[v])

    def _alone(self, scale: Scale) -> np.ndarray:
        return self._scored(scale, [])[0] if isinstance(scale, Thresholds) else scale.rough

    def _judge(self, v: int, scale: Scale | None, given: list[int]) -> None:
        structure, rows = self.spec.structure, self.rows
        doubled = [u for u in structure.parents[v] if any(base in self.open for base in structure.bases(u))]
        is_moderated = v in self.open and any(u in structure.products for u in structure.parents[v])
        columns = [*(self.scores[u] for u in given), *(self.numbers[u] for u in doubled)]
        if not (doubled or is_moderated) or rows.count < COLUMN_ROWS * len(columns):
            return
        own = rows.standard(self.values[v])
        y = own if scale is None else self._scored(scale, columns)[1]
        slopes, cov, errors = rows.regressed(y, columns)
        if is_moderated and isinstance(scale, Transformation):
            self._judge_response(v, y, errors, columns)
        if v in self.additive:
            slopes, cov, _ = rows.regressed(own, columns)
        for cause in (u for u in structure.causes[v] if u in self.open):
            terms = [u for u in doubled if cause in structure.bases(u)]
            gain, by_score = _without(slopes, cov, [len(given) + doubled.index(u) for u in terms])
            loss, by_numbers = _without(slopes, cov, list(map(given.index, terms)))
            self.as_cause[cause] += gain - loss
            for u in (u for u in structure.parents[v] if u != cause and cause in self.spec.thresholded):
                places = [j for j, w in enumerate([*given, *doubled]) if w == u]
                # Where a path has two columns, their slopes are summed.
                error = np.sqrt(cov[np.ix_(places, places)].sum())
                moved = abs((by_score - by_numbers)[places].sum())
                self.stakes[cause] = max(self.stakes[cause], moved / error)

    def _judge_response(self, v: int, y: np.ndarray, errors: np.ndarray, columns: list[np.ndarray]) -> None:
        """Look for a scale that is additive where the transform `y`, in making errors normal, is not."""
        rows, values, bent = self.rows, self.values[v], self.rows.unlikeness(y, errors)
        is_suspect = rows.abnormality(errors) > SUSPECT

        def unlikeness(scaled: np.ndarray) -> float:
            return rows.unlikeness(scaled := rows.standard(scaled), rows.regressed(scaled, columns)[2])

        own, logged = unlikeness(values), unlikeness(np.log(values)) if values.min() > 0 else np.inf
        if is_suspect and logged + REFUTED < min(own, bent):
            self.multiplicative.add(v)
        elif own < (max(bent, SUSPECT) if is_suspect else bent - LEAD):
            self.additive.add(v)
