"""From a formula and its rows to a specification: what is conditioned on, and which estimator that needs."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from copmodels import copulas
from copmodels import margins as margin_families
from copmodels.arguments import by_name
from copmodels.copulas import Copula, Gaussian
from copmodels.copulas.serial import Serial
from copmodels.engine.covariance import Covariance
from copmodels.errors import DataError, FormulaError, UnsupportedError
from copmodels.fitted.families import CopulaLike, MarginLike, OneEach, find_name, one_each
from copmodels.fitted.recodings import refuse_recoding
from copmodels.fitted.specification import weights_of
from copmodels.fitted.ties import refuse_heavy_ties
from copmodels.formula import Formula, Sample
from copmodels.formula.expressions import analyse, syntax
from copmodels.formula.factors import Factor
from copmodels.formula.program import require_finite
from copmodels.formula.responses import responses_in
from copmodels.margins import Bernoulli, Empirical, Margin, Normal, Ordinal
from copmodels.models.path.choice import as_favoured
from copmodels.models.path.diagram import Diagram, regressing
from copmodels.models.path.fit import PathFit
from copmodels.models.path.joint.fit import JointFit
from copmodels.models.path.joint.specification import JointSpecification
from copmodels.models.path.latent.fit import LatentFit
from copmodels.models.path.latent.scales import MOST_CATEGORIES
from copmodels.models.path.latent.specification import LatentSpecification, is_too_tied
from copmodels.models.path.specification import (
    PathSpecification,
    columns_of,
    covariate_design,
    is_normal,
)
from copmodels.models.path.structure import structure_of
from copmodels.models.path.system import require_identified
from copmodels.numerics.products import Product, ProductSearch

FITS: dict[type[PathSpecification], type[PathFit]] = {
    JointSpecification: JointFit,
    LatentSpecification: LatentFit,
}


def estimated(spec: PathSpecification, covariance: Covariance | None = None, maxiter: int = 100) -> PathFit:
    """Fit a specification of either kind."""
    return FITS[type(spec)].estimated(spec, covariance, maxiter)


def on_covariates(diagram: Diagram) -> Formula:
    """Return a formula in which a row can have each response whether or not it has the others."""
    own = [code for code in diagram.factors if responses_in([code], diagram.formula.responses)]
    return regressing(list(diagram.sides), [code for code in diagram.factors if code not in own])


def _is_binary(values: np.ndarray) -> bool:
    return bool(np.all((values == np.nanmin(values)) | (values == np.nanmax(values)) | np.isnan(values)))


def _multiplies(code: str) -> bool:
    """Tell whether code multiplies columns together, or raises one to a power."""

    def reads(node: ast.AST) -> bool:
        return any(isinstance(inner, ast.Name) for inner in ast.walk(node))

    for node in ast.walk(syntax(code)):
        match node:
            case ast.BinOp(left, ast.Mult(), right) if reads(left) and reads(right):
                return True
            case ast.BinOp(_, ast.Pow(), ast.Constant(int() | float() as power)) if power >= 2:
                return True
    return False


class _Roles:
    """The factors of a diagram on some rows, and the part that each can play."""

    def __init__(self, sample: Sample, diagram: Diagram) -> None:
        self.sample, self.diagram = sample, diagram
        self.factors: dict[str, Factor] = {code: sample.factor(code) for code in diagram.factors}
        self.regressors = [code for code in diagram.factors if code not in diagram.sides]
        self.from_responses = {
            code: used
            for code in self.regressors
            if (used := responses_in([code], diagram.formula.responses))
        }
        for code in (code for code in self.regressors if code not in self.from_responses):
            if sample.presence.in_any(self.factors[code].variables) is not None:
                raise UnsupportedError(
                    f"Some of the rows lack {code!r}, which a path model needs in all of them.",
                    "Fit it with cm.pathmodel(..., missing='available').",
                )

    def values(self, code: str) -> np.ndarray:
        """Return a factor of one column as numbers, with NaN in its gaps."""
        factor = self.factors[code]
        holes = self.sample.presence.in_any(factor.variables)
        values = np.asarray(require_finite(factor.values, code), float)
        return values if holes is None else np.where(holes, np.nan, values)

    def _is_number(self, code: str) -> bool:
        return self.factors[code].levels is None and self.factors[code].values.ndim == 1

    def products(self) -> dict[str, Product]:
        """Return the regressors that are products of others."""
        sides, columns = self.diagram.sides, {}
        for code in self.diagram.factors:
            if self._is_number(code) or code in sides:
                columns[code] = self.values(code)
            elif code not in self.from_responses:
                design = covariate_design(self.sample, code)
                columns |= dict(zip(design.names, design.matrix.T))
        allowed = {}
        for code in filter(self._is_number, self.regressors):
            beside = {
                other for terms in sides.values() if (code,) in terms for term in terms for other in term
            }
            allowed[code] = columns.keys() - (sides.keys() - beside)
        found = ProductSearch(columns).find(allowed)
        for code in self.from_responses.keys() - found.keys():
            raise FormulaError(
                f"{code!r} is computed from the response {self.from_responses[code][0]!r}, so it is no "
                "separate variable.",
                "Write each variable in the same way wherever it appears. A product, such as m:w or I(m**2), "
                "needs its factors beside it.",
            )
        return found

    def _is_covariate(self, code: str) -> bool:
        """Tell whether a regressor can have no margin: a factor, a dummy, a basis or a curve."""
        factor = self.factors[code]
        if factor.levels is not None:
            return not factor.ordered or len(factor.levels) < 3 or analyse(code).head == "C"
        others = (self.factors[other].variables for other in self.factors if other != code)
        is_curve = _multiplies(code) and any(set(names) <= set(factor.variables) for names in others)
        return factor.values.ndim > 1 or _is_binary(factor.values) or is_curve

    def resolved(self, named: Mapping[str, Margin]) -> Diagram:
        """Return the diagram with its products and covariates. `named` are the margins that a dict gives."""
        products = self.products()
        terms = [term for terms in self.diagram.sides.values() for term in terms if len(term) > 1]
        self._require_lower_terms(terms)
        multiplied = {
            code for term in (*terms, *(found.factors for found in products.values())) for code in term
        }
        free = [code for code in self.regressors if code not in products]
        ordinal = [code for code in free if isinstance(named.get(code), Ordinal | Bernoulli)]
        if not multiplied and not any(self._is_covariate(code) for code in free if code not in ordinal):
            return self.diagram
        ordinal += [
            code
            for code in free
            if self.factors[code].ordered and not (self._is_covariate(code) or code in multiplied)
        ]
        return replace(self.diagram, covariates=tuple(c for c in free if c not in ordinal), products=products)

    def _require_lower_terms(self, interactions: list[tuple[str, ...]]) -> None:
        for response, terms in self.diagram.sides.items():
            present = list(map(set, terms))
            for term in filter(interactions.__contains__, terms):
                for code in (c for c in term if self.factors[c].levels and c not in self.diagram.sides):
                    if set(term) - {code} not in present:
                        raise FormulaError(
                            f"{':'.join(term)!r} multiplies the contrasts of {code!r}, which needs the terms "
                            f"below it in the equation of {response!r}.",
                            f"Write {' * '.join(term)}.",
                        )

    def margin(self, code: str, given: Margin, is_named: bool, may_threshold: bool) -> Margin:
        """Return a variable's margin: thresholds where it has a few ordered values, or else that `given`."""
        factor, values = self.factors[code], self.values(code)
        if factor.levels is None:
            factor.require_numbers("a variable of a path model")
        elif len(factor.levels) > 2 and not factor.ordered:
            self.sample.outcomes[list(self.diagram.sides).index(code)].refuse_numbers_as_labels()
            raise DataError(
                f"{code!r} is categorical, and its labels have no order, which a response needs.",
                "Give them one with pd.Categorical(values, categories=[...], ordered=True).",
            )
        if isinstance(given, Ordinal | Bernoulli):
            return Ordinal("probit")
        # As in PROCESS, a two-valued mediator acts by its value, and a two-valued outcome has a link.
        is_cause = any(code in term for terms in self.diagram.sides.values() for term in terms)
        is_observed = is_normal(given) and (is_named or (is_cause and not factor.ordered))
        if (factor.levels is not None or _is_binary(values)) and not is_observed:
            return Ordinal("probit")
        is_tied = may_threshold and type(given) is Empirical and self.is_too_tied(code)
        return (
            Ordinal("probit")
            if is_tied and len(np.unique(values[~np.isnan(values)])) <= MOST_CATEGORIES
            else given
        )

    def is_too_tied(self, code: str) -> bool:
        return is_too_tied(self.values(code), weights_of(self.sample))


def _has_scores(margin: Margin) -> bool:
    return isinstance(margin, Ordinal) or type(margin) is Empirical or is_normal(margin)


def _beyond_one_copula(roles: _Roles, diagram: Diagram, margins: Mapping[str, Margin]) -> str:
    """Name what a model has that one copula of all its variables cannot take, if anything."""
    structure = structure_of(diagram, columns_of(roles.sample, diagram))
    require_identified(structure)
    if structure.products:
        return f"the product {structure.names[next(iter(structure.products))]!r}"
    if diagram.covariates:
        return "binary or categorical covariates"
    for code in (code for code, margin in margins.items() if isinstance(margin, Ordinal)):
        return f"the binary or ordinal variable {code!r}"
    if roles.sample.presence.unseen:
        return "rows that lack a response"
    return "" if all(map(structure.is_block, structure.districts)) else "a ~~ between different equations"


def _require_scores(feature: str, margins: Mapping[str, Margin], copula: Copula) -> None:
    if type(copula) is not Gaussian:
        raise UnsupportedError(
            f"A path model with {feature} needs the Gaussian copula, not {copula.name!r}.",
            "Leave copula= out, or use cm.copreg.",
        )
    for code, margin in margins.items():
        if not _has_scores(margin):
            raise UnsupportedError(
                f"A path model with {feature} cannot give {code!r} a {margin.name} margin.",
                "Use 'empirical', which allows for any shape, 'normal' or 'ordinal'; or use cm.copreg.",
            )


def _read_margins(given: OneEach[MarginLike], factors: list[str]) -> tuple[dict[str, Margin], list[str]]:
    """Return a margin for each factor, and the factors that a dict names."""
    if isinstance(given := by_name(given, "margins"), Mapping):
        given = {factors[find_name(key, factors, "variable")]: value for key, value in given.items()}
    chosen = map(margin_families.get, one_each(given, factors, "margins", "empirical"))
    return dict(zip(factors, chosen)), list(given) if isinstance(given, Mapping) else []


def _refuse_recodings(spec: PathSpecification) -> None:
    structure = spec.structure
    for v in structure.responses:
        apart = set(range(structure.size)) - {*structure.responses, *structure.causes[v], *structure.products}
        columns = [name for u in sorted(apart) for name in spec.reads(u)]
        refuse_recoding(spec, spec.places[v], columns, f"Write {structure.names[v]!r} itself in its place.")


def specify(
    sample: Sample,
    margins: OneEach[MarginLike] = "empirical",
    copula: CopulaLike = "gaussian",
    diagram: Diagram | None = None,
) -> PathSpecification:
    """Return the path model of a diagram; by default, of the equations of the sample's responses."""
    roles, family = _Roles(sample, diagram or Diagram.of(sample.formula)), copulas.get(copula).simplified()
    if family.is_layered:
        raise UnsupportedError(
            "A path model takes no vine: its paths follow from one matrix of correlations.",
            "Use 'gaussian' or 't', or cm.copreg for a vine.",
        )
    if isinstance(family, Serial):
        raise UnsupportedError(
            f"The {family.name} copula needs responses in the order of time, which a diagram does not have.",
            "Use 'gaussian' or 't', or cm.copreg.",
        )
    given, named = _read_margins(margins, roles.diagram.factors)
    diagram = roles.resolved({code: given[code] for code in named})
    for code in (code for code in named if code not in diagram.variables and not _has_scores(given[code])):
        raise UnsupportedError(f"{code!r} is conditioned on, so it has no margin. Leave it out of margins=.")
    may_threshold = type(family) is Gaussian and all(_has_scores(given[code]) for code in diagram.variables)
    chosen = {
        code: roles.margin(code, given[code], code in named, may_threshold) for code in diagram.variables
    }
    ranked = (code for code, margin in chosen.items() if type(margin) is Empirical)
    spec: PathSpecification
    if feature := _beyond_one_copula(roles, diagram, chosen):
        _require_scores(feature, chosen, family)
    if feature or (may_threshold and any(map(roles.is_too_tied, ranked))):
        spec = LatentSpecification(sample, diagram, chosen, family)
    else:
        spec = JointSpecification(sample, diagram, chosen, family)
    _refuse_recodings(spec)
    # A dict, a list, an ordered categorical and any family are all the user's own word on a variable's scale.
    is_default = [type(given[code]) is Empirical and code not in named for code in chosen]
    free = [code for code in compress(chosen, is_default) if not roles.factors[code].ordered]
    if may_threshold and free and not isinstance(margins, list | tuple):
        diagram = as_favoured(spec, free)
        if diagram.observed or diagram.undecided:
            chosen = {
                code: Normal() if code in diagram.observed else chosen[code] for code in diagram.variables
            }
            spec = LatentSpecification(sample, diagram, chosen, family)
    refuse_heavy_ties(spec, "Use the Gaussian copula with empirical margins, which gives it thresholds.")
    return spec
