"""The equations of a model: each parameter, with the design that predicts it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from copmodels.copulas import Copula
from copmodels.engine.levels import Effect
from copmodels.errors import FormulaError, suggest
from copmodels.fitted.keys import CoefficientKey, Kind, Role
from copmodels.formula import Design, Formula, Sample, Smooth
from copmodels.formula.groupings import RandomBlock
from copmodels.margins import Margin
from copmodels.numerics.parameters import Parameter


@dataclass(frozen=True, eq=False)
class RandomKey:
    """One ``re()`` of an equation. Its coefficients are each effect's levels, and then its loadings.

    Attributes
    ----------
    label : str
        That of its equation.
    effects : list of Effect
        One for each column of the block's design.
    earlier : list of Effect
        Those of other responses that they may be correlated with.
    start : int
        Its first coefficient, among all.
    """

    label: str
    block: RandomBlock
    effects: list[Effect]
    earlier: list[Effect]
    start: int

    @property
    def name(self) -> str:
        return f"{self.label}:{self.block.name}"

    @property
    def pairs(self) -> list[tuple[Effect, Effect]]:
        """The effect and the source of each loading."""
        own = self.effects
        return [(effect, source) for k, effect in enumerate(own) for source in [*self.earlier, *own[: k + 1]]]

    @property
    def levels(self) -> slice:
        """The coefficients of its effects."""
        return slice(self.start, self.start + len(self.effects) * self.block.count)

    @property
    def loadings(self) -> slice:
        """Those of its loadings."""
        return slice(self.levels.stop, self.levels.stop + len(self.pairs))

    @property
    def terms(self) -> list[str]:
        """A name for each of its coefficients."""
        block = self.block
        names = [f"{block.name}[{level}]:{column}" for column in block.design.names for level in block.labels]
        return names + [f"{block.name}.root[{k + 1}]" for k in range(len(self.pairs))]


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
        Its coefficients, among all: those of its design's columns, and then those of `random`.
    """

    label: str
    role: Role
    position: int
    parameter: Parameter
    design: Design
    number: int
    columns: slice
    random: Sequence[RandomKey] = ()

    @cached_property
    def keys(self) -> list[CoefficientKey]:
        """The key of each of its coefficients."""
        kinds = [Kind.SLOPE] * len(self.design.names)
        if self.design.has_intercept:
            kinds[0] = Kind.SMOOTH if self.parameter.in_curve else Kind.INTERCEPT
        for smooth in self.design.smooths:
            kinds[smooth.columns] = [Kind.SMOOTH] * len(smooth.penalty)
        random = [term for key in self.random for term in key.terms]
        return [
            CoefficientKey(self.name_of(term), self.label, term, self.role, kind)
            for term, kind in zip([*self.design.names, *random], kinds + [Kind.RANDOM] * len(random))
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


def _random_keys(
    label: str, design: Design, number: int, start: int, linked: Sequence[Equation]
) -> list[RandomKey]:
    """Return an equation's ``re()`` terms. Each may be correlated with the same term of the `linked` ones."""
    keys, numbers = [], count()
    for block in design.random:
        effects = [Effect(block.grouping, number, next(numbers)) for _ in range(block.dim)]
        same = (key for equation in linked for key in equation.random if key.block.name == block.name)
        keys.append(
            RandomKey(label, block, effects, [effect for key in same for effect in key.effects], start)
        )
        start = keys[-1].loadings.stop
    return keys


def _may_absorb(sample: Sample, margins: Sequence[Margin]) -> bool:
    """Tell whether the model can be fitted without the columns of a factor of very many levels."""
    formula = sample.formula
    return not (
        any(margin.ranked for margin in margins)
        or any(side.random for side in formula.sides)
        or any(formula.regressors.values())
        or not all(outcome.seen.all() for outcome in sample.outcomes)
    )


def equations_of(
    sample: Sample, margins: Sequence[Margin], copula: Copula, by_row: bool = True
) -> list[Equation]:
    """Return an equation for each parameter of the margins and then of the copula.

    `by_row` says whether the likelihood is a sum over single rows.
    """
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
    equations: list[Equation] = []
    start, may_absorb = 0, by_row and _may_absorb(sample, margins)
    for number, (label, role, position, parameter, rhs) in enumerate(parts):
        # An ordered margin's cut points take the place of the intercept.
        has_cuts = role is Role.LOCATION and margins[position].ordered
        absorb = may_absorb and role is Role.LOCATION and not has_cuts
        design = sample.design(rhs, intercept=not has_cuts, label=label, absorb=absorb)
        # A copula would take what the responses' effects share for dependence between the rows' own errors.
        linked = [e for e in equations if e.role is role is Role.LOCATION and copula.parameters]
        random = _random_keys(label, design, number, start + len(design.names), linked)
        columns = slice(start, start := random[-1].loadings.stop if random else start + len(design.names))
        equations.append(Equation(label, role, position, parameter, design, number, columns, random))
    return equations
