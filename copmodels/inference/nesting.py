"""How one model restricts another: by its terms, or by holding a parameter of a family."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import linalg

from copmodels.copulas import Copula, Vine
from copmodels.engine.predictor import Predictor, widened
from copmodels.errors import InputError
from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import Specification
from copmodels.margins import Margin

Family = TypeVar("Family", Margin, Copula)


def held_parameters(full: Family, null: Family) -> dict[str, float] | None:
    """Return where predictors must be held for one family to become another, or None if that cannot be."""
    if full.identity == null.identity:
        return {}
    for step in full.reductions():
        if (further := held_parameters(step.family, null)) is not None:
            return {step.parameter: step.predictor} | further
    return None


def on_knots_of_surfaces(full: Specification, null: Specification) -> Specification:
    """Return a restricted model whose curves have the knots of the surfaces that they are main effects of."""
    formula = null.formula
    for equation in null.equations:
        knots = {
            axis: key.smooth.size_along(axis) + 1
            for key in full.smooths
            if key.equation.label == equation.label and len(key.smooth.axes) > 1
            for axis in key.smooth.axes
        }
        text = equation.design.side.text
        for term in equation.design.side.smooths:
            if len(term.axes) == 1 and term.axes[0] in knots and term.settings.keys() <= {"k"}:
                by = f", by={term.by}" if term.by else ""
                text = text.replace(term.code, f"s({term.axes[0]}, k={knots[term.axes[0]]}{by})")
        if text != equation.design.side.text:
            formula = formula.replace(f"{equation.label} ~ {text}")
    if formula is null.formula:
        return null
    return Specification(null.sample.with_formula(formula, None), null.margins, null.family, null.rows)


def _complement(full: Predictor, null: Predictor | None, label: str) -> np.ndarray:
    """Return the directions of a predictor's coefficients that a restricted predictor leaves out."""
    if null is None or not null.size:
        return np.eye(full.size)
    basis, gap = full.dense(), np.zeros(full.nobs)
    for offset, sign in ((null.offset, 1), (full.offset, -1)):
        if offset is not None:
            gap += sign * offset
    if not gap.any() and np.array_equal(basis, null.dense()):
        return np.zeros((0, full.size))
    targets = np.column_stack([null.dense(), gap])
    # An ordered margin's designs are centred, and its cut points take up any constant.
    if np.allclose(full.mean, 0) and np.allclose(null.mean, 0):
        targets = targets - targets.mean(axis=0)
    coefs = np.linalg.solve(basis.T @ basis + 1e-11 * full.nobs * np.eye(full.size), basis.T @ targets)
    if np.any(np.abs(targets - basis @ coefs).max(axis=0) > 1e-5 * (1 + np.abs(targets).max(axis=0))):
        raise InputError(
            f"The restricted model is not nested in the full one: its part for {label} has terms that the "
            "full model lacks. Call the test on the larger model, or use vuong_test."
        )
    return linalg.null_space(coefs[:, :-1].T).T


class Nesting:
    """How one specification restricts another.

    Attributes
    ----------
    directions : ndarray, shape (restrictions, coefficients)
        The combinations of the full model's standardised coefficients that the null fixes.
    changed : set of int
        The positions of the components that the null restricts.
    on_boundary : bool
        Whether the null lies on the edge of the full model.
    """

    def __init__(self, full: Specification, null: Specification) -> None:
        self._full = full
        # For each of the full model's equations, by number: the null's that it becomes, or where it is held.
        self._kept: dict[int, Equation] = {}
        self._held: dict[int, float] = {}
        self.on_boundary = False
        self._match_margins(null)
        self._match_copula(null)
        self.on_boundary |= bool(np.isinf(list(self._held.values())).any())
        if not null.likelihood.is_joined:
            self.on_boundary |= full.copula.independence_on_boundary
        self.changed, rows = set(), [np.zeros((0, len(full.names)))]
        for equation, predictor in zip(full.equations, full.likelihood.predictors):
            kept = self._kept.get(equation.number)
            restricted = None if kept is None else null.likelihood.predictors[kept.number]
            fixed = _complement(predictor, restricted, equation.label)
            if len(fixed):
                rows.append(widened(fixed, equation.columns, len(full.names)))
                self.changed.add(equation.position)
        self.directions = np.vstack(rows)
        if not self.changed:
            raise InputError("The restricted model is the same as the full one, so there is nothing to test.")

    def _match(self, full: Sequence[Equation], null: Sequence[Equation], held: dict[str, float]) -> None:
        self._held |= {e.number: held[e.parameter.stem] for e in full if e.parameter.stem in held}
        self._kept |= zip((e.number for e in full if e.parameter.stem not in held), null)

    def _match_margins(self, null: Specification) -> None:
        full = self._full
        found = [held_parameters(*margins) for margins in zip(full.margins, null.margins)]
        for j, held in enumerate(found):
            if held is None or full.responses != null.responses:
                raise InputError(
                    "The models are not nested: their margins, or the order of their responses, differ. "
                    "Compare them with vuong_test or cm.compare."
                )
            self._match(full.of_response(j), null.of_response(j), held)

    def _match_pairs(self, vine: Vine, simpler: Vine, null: Specification) -> None:
        """Match each pair of a restricted vine with its own. Those that it lacks are independent."""
        links = {link.edge.in_order(): link for link in vine.links}
        for link in simpler.links:
            own = links.pop(link.edge.in_order(), None)
            held = own and held_parameters(own.copula, link.copula)
            if not own or held is None or (own.edge != link.edge and not link.is_exchangeable):
                raise InputError(
                    f"The vines are not nested: the pair {link.edge.label(null.responses)!r} of the "
                    "restricted one is not a simpler case of the same pair.",
                    "Compare the fits with vuong_test or cm.compare.",
                )
            self._match(self._full.dependence[own.numbers], null.dependence[link.numbers], held)
        self.on_boundary = any(link.copula.independence_on_boundary for link in links.values())

    def _match_copula(self, null: Specification) -> None:
        full = self._full
        if isinstance(full.copula, Vine) and isinstance(null.copula, Vine):
            return self._match_pairs(full.copula, null.copula, null)
        held = held_parameters(full.copula, null.copula) if null.likelihood.is_joined else {}
        if held is None:
            raise InputError(
                f"The {null.copula.name} copula is not nested in the {full.copula.name} copula by "
                "fixing parameters. Compare the two fits with vuong_test or cm.compare."
            )
        if null.likelihood.is_joined and full.panel and null.panel and not full.panel.matches(null.panel):
            raise InputError("The models are not nested: they differ in within= or time=. Use cm.compare.")
        self._match(full.dependence, null.dependence, held)

    def embedded(self, null: Fit) -> np.ndarray:
        """Return the null's estimate in the full model's coordinates; NaN where it has no place inside."""
        coefs = np.full(len(self._full.names), np.nan)
        # The level that an ordered margin's location cannot hold, and its cut points take up.
        lost: dict[int, float] = {}
        for equation, predictor in zip(self._full.equations, self._full.likelihood.predictors):
            kept, held = self._kept.get(equation.number), self._held.get(equation.number, np.inf)
            if kept is not None and not null.flags[kept.number]:
                eta = null.spec.likelihood.predictors[kept.number].at(null.coefs[None, kept.columns])
                coefs[equation.columns] = predictor.closest(eta - lost.get(equation.position, 0.0))[0]
                if equation.role is Role.LOCATION and self._full.margins[equation.position].ordered:
                    lost[equation.position] = np.mean(eta - predictor.at(coefs[None, equation.columns]))
            elif np.isfinite(held):
                coefs[equation.columns] = predictor.closest(held)[0]
        return coefs
