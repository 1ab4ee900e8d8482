"""The equations of a model: each parameter, with the design that predicts it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from copmodels.copulas import Copula
from copmodels.errors import FormulaError, suggest
from copmodels.fitted.keys import CoefficientKey, Kind, Role
from copmodels.formula import Design, Formula, Sample, Smooth
from copmodels.margins import Margin
from copmodels.numerics.parameters import Parameter


@dataclass(frozen=True, eq=False)
class Equation:
    """One parameter's part of the model.

    Attributes
    ----------
    label : str
        As in formulas: ``y``, ``sigma(y)``, ``theta``.
    position : int
        That of its component: its response's, or one past the last for the copula.
    number : int
        Its own, among the equations and their predictors.
    columns : slice
        Its coefficients, among all.
    """

    label: str
    role: Role
    position: int
    parameter: Parameter
    design: Design
    number: int
    columns: slice

    @cached_property
    def keys(self) -> list[CoefficientKey]:
        """The key of each of its coefficients."""
        kinds = [Kind.SLOPE] * len(self.design.names)
        if self.design.has_intercept:
            kinds[0] = Kind.SMOOTH if self.parameter.in_curve else Kind.INTERCEPT
        for smooth in self.design.smooths:
            kinds[smooth.columns] = [Kind.SMOOTH] * len(smooth.penalty)
        return [
            CoefficientKey(self.name_of(term), self.label, term, self.role, kind)
            for term, kind in zip(self.design.names, kinds)
        ]

    @property
    def has_covariates(self) -> bool:
        """Whether it has any coefficient but an intercept."""
        return len(self.design.names) > self.design.has_intercept

    def name_of(self, term: str) -> str:
        """Return the name of one of its columns, terms or smooths."""
        return f"{self.label}:{term}"

    def among_all(self, columns: slice) -> slice:
        """Return where some columns of its design lie among all the coefficients."""
        return slice(self.columns.start + columns.start, self.columns.start + columns.stop)


@dataclass(frozen=True, eq=False)
class SmoothKey:
    """One smooth, and the equation that has it."""

    equation: Equation
    smooth: Smooth

    @property
    def name(self) -> str:
        return self.equation.name_of(self.smooth.name)

    @property
    def columns(self) -> slice:
        """Its coefficients, among all."""
        return self.equation.among_all(self.smooth.columns)


def _parts(
    formula: Formula, margins: Sequence[Margin], copula: Copula
) -> Iterator[tuple[str, Role, int, Parameter, str]]:
    """Yield each parameter's label, role and component, the parameter itself, and its right side."""
    sides = formula.parts
    for j, (response, margin) in enumerate(zip(formula.responses, margins)):
        yield response.name, Role.LOCATION, j, margin.parameters[0], response.rhs
        for parameter in margin.parameters[1:]:
            label = f"{parameter.name}({response.name})"
            given = parameter.is_given and f"0 + offset({response.arguments[parameter.name]})"
            yield label, Role.SHAPE, j, parameter, given or sides.get(label, "1")
    for parameter in copula.parameters:
        rhs = sides.get(parameter.name, sides.get(parameter.stem, "1"))
        yield parameter.name, Role.DEPENDENCE, len(margins), parameter, rhs


def equations_of(sample: Sample, margins: Sequence[Margin], copula: Copula) -> list[Equation]:
    """Return an equation for each parameter of the margins and then of the copula."""
    formula, parts = sample.formula, list(_parts(sample.formula, margins, copula))
    offered = [label for label, role, _, p, _ in parts if role is not Role.LOCATION and p.takes_formula]
    known = {*offered, *(parameter.stem for parameter in copula.parameters)}
    families = {r.name: f"{margin.name} margin" for r, margin in zip(formula.responses, margins)}
    for label, part in formula.labelled.items():
        if label not in known:
            family = families[part.owner] if part.owner else f"{copula.name} copula"
            raise FormulaError(
                f"The {family} has no parameter for the part {label!r}. {suggest(label, offered)}"
            )
    equations, start = [], 0
    for number, (label, role, position, parameter, rhs) in enumerate(parts):
        # An ordered margin's cut points take the place of the intercept.
        has_cuts = role is Role.LOCATION and margins[position].ordered
        design = sample.design(rhs, intercept=not has_cuts, label=label)
        columns = slice(start, start := start + len(design.names))
        equations.append(Equation(label, role, position, parameter, design, number, columns))
    return equations
