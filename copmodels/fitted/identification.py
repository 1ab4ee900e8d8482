"""What tells the effect of one response on another from the dependence between their errors.

Only what a user builds is refused. Saved results and refits make their specifications directly.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.linalg import orth

from copmodels.copulas import Gaussian
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.competing import refuse_competing_risks
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.recodings import refuse_recodings
from copmodels.fitted.specification import Specification
from copmodels.formula import Design
from copmodels.formula.responses import responses_in
from copmodels.margins import LINKS, Bernoulli, LogNormal, Normal, Ordinal

# A standardised column lies in a space if less than this is left of it. Single precision leaves 1e-7.
NOTHING_LEFT = 1e-6


def _named(spec: Specification, positions: Iterable[int]) -> str:
    return " and ".join(repr(spec.responses[j]) for j in positions)


def _standardised(columns: np.ndarray) -> np.ndarray:
    varied = columns[:, np.ptp(columns, axis=0) > 0]
    return (varied - varied.mean(axis=0)) / varied.std(axis=0)


def _vanishing(columns: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Tell which of some columns take part in a combination that lies in the span of `space`."""
    basis = orth(space, rcond=1e-10) if space.size else space
    left = (columns - basis @ (basis.T @ columns)) / np.sqrt(len(columns))
    _, sizes, combinations = np.linalg.svd(left, full_matrices=False)
    return np.any(np.abs(combinations[sizes < NOTHING_LEFT]) > NOTHING_LEFT**0.5, axis=0)


def _ancestors(spec: Specification, k: int) -> list[int]:
    """Return the responses that are regressors of one, directly or not, each after its own regressors."""
    found = set(spec.regressors(k))
    for j in reversed(spec.formula.order):
        if j in found:
            found.update(spec.regressors(j))
    return [j for j in spec.formula.order if j in found]


def _shifting(spec: Specification, j: int) -> list[Design]:
    """Return the designs that move a response, not just its spread: its own, and those of point masses."""
    return [
        equation.design
        for equation in spec.of_response(j)
        if equation.role is Role.LOCATION or LINKS[equation.parameter.link].gives_log_odds
    ]


def _exogenous(spec: Specification, j: int, ignored: Sequence[str] = ()) -> np.ndarray:
    """Return the columns and offsets that move a response and read no other, bar `ignored` smooths."""

    def reads_response(codes: Iterable[str]) -> bool:
        return bool(responses_in(codes, spec.formula.responses))

    columns = []
    for design in _shifting(spec, j):
        kept = np.ones(len(design.names), bool)
        for term in filter(reads_response, design.side.terms):
            kept[design.terms[":".join(term)]] = False
        for smooth in design.smooths:
            codes = [term.code for term in design.side.smooths if term.axes == smooth.axes]
            kept[smooth.columns] = smooth.name not in ignored and not reads_response(codes)
        columns.append(design.matrix[:, kept])
        if design.offset is not None and not reads_response(design.side.offsets):
            columns.append(design.offset[:, None])
    return _standardised(np.hstack(columns))


def _without_exclusion(spec: Specification) -> Iterator[tuple[int, list[int]]]:
    """Yield each response that fails the rank condition, with the regressors that it fails for.

    Any coefficients but special ones give the same rank, so arbitrary ones stand in for the estimates.
    """
    rng = np.random.default_rng(0)
    for k in filter(spec.regressors, spec.formula.order):
        # Two bases for a curve in the same variable differ a little, but that excludes nothing.
        curves = [smooth.name for design in _shifting(spec, k) for smooth in design.smooths]
        means: dict[int, np.ndarray] = {}
        for j in _ancestors(spec, k):
            causes = np.column_stack([_exogenous(spec, j, curves), *(means[i] for i in spec.regressors(j))])
            means[j] = causes @ rng.uniform(0.5, 1.0, causes.shape[1])
        used = spec.regressors(k)
        lacking = _vanishing(np.column_stack([means[j] for j in used]), _exogenous(spec, k))
        if lacking.any():
            yield k, np.compress(lacking, used).tolist()


def _unexcluded_selectors(spec: Specification) -> Iterator[tuple[int, int]]:
    """Yield each response with a selector that tells nothing of its error but through the same regressors."""
    for k, selection in spec.selections.items():
        seen, values = spec.sample.outcomes[k].seen, spec.coded[selection.by].observed.values
        curves = [smooth.name for design in _shifting(spec, k) for smooth in design.smooths]
        causes = _exogenous(spec, selection.by, curves)
        index = causes @ np.random.default_rng(0).uniform(0.5, 1.0, causes.shape[1])
        own = np.column_stack([np.ones(len(seen)), _exogenous(spec, k)])
        # A selector that varies among the selected rows, as a count of claims does, shows the dependence.
        if not np.ptp(values[seen]) and _vanishing(index[seen, None], own[seen]).any():
            yield k, selection.by


def _normal_scale(spec: Specification, j: int) -> np.ndarray | None:
    """Return a response on the scale where it is its predictor plus a normal error, if it has one."""
    margin, y = spec.margins[j], spec.data.filled.responses[j].values[0]
    if not isinstance(margin, Normal | LogNormal) or margin.options["link"] != "identity":
        return None
    return np.log(y) if isinstance(margin, LogNormal) else y


def _has_normal_error(spec: Specification, k: int) -> bool:
    """Tell whether a response, or the latent variable behind it, has a normal error of any scale."""
    margin = spec.margins[k]
    if isinstance(margin, Bernoulli | Ordinal):
        # An offset's coefficient is fixed, and so fixes the latent scale.
        return margin.options["link"] == "probit" and spec.locations[k].design.offset is None
    return _normal_scale(spec, k) is not None


def _can_absorb(spec: Specification, k: int, others: Sequence[int]) -> bool:
    """Tell whether the scale of `k` and the correlations are free wherever any such parameter varies."""

    def scales(j: int) -> list[Equation]:
        return [] if spec.margins[j].support.discrete else spec.of_response(j)[1:]

    absorbing = [*scales(k), *spec.dependence]
    designs = [equation.design for equation in (*absorbing, *(e for j in others for e in scales(j)))]
    if all(design.is_constant for design in designs):
        return True
    columns = [array for design in designs for array in (design.matrix, design.offset) if array is not None]
    cells = len(np.unique(np.column_stack(columns), axis=0))
    return bool(scales(k)) and all(len(equation.design.names) == cells for equation in absorbing)


def _unidentified(spec: Specification) -> Iterator[tuple[int, list[int]]]:
    """Yield each response whose likelihood is exactly flat, with the responses that make it so.

    Where its regressors span the normal errors of others, moving any amount of those between its predictor
    and its own error changes only that error's scale and correlations.
    """
    copula, rng = spec.copula, np.random.default_rng(0)
    if not (isinstance(copula.core, Gaussian) and (copula.edges or len(spec.responses) == 2)):
        return
    for k in filter(spec.regressors, spec.formula.order):
        errors = {}
        for j in _ancestors(spec, k):
            y, design = _normal_scale(spec, j), spec.locations[j].design
            if y is not None and spec.data.responses[j].lower is None:
                free = y if design.offset is None else y - spec.used(design.offset)
                errors[j] = free / y.std() - spec.used(design.basis) @ rng.uniform(0.5, 1, len(design.names))
        if errors and _has_normal_error(spec, k):
            cuts = np.ones((spec.nobs, int(spec.margins[k].ordered)))
            space = np.hstack([spec.used(spec.locations[k].design.basis), cuts])
            spanned = np.compress(_vanishing(np.column_stack([*errors.values()]), space), [*errors]).tolist()
            if spanned and _can_absorb(spec, k, spanned):
                yield k, spanned


def _no_exclusion(spec: Specification, k: int, lacking: Sequence[int]) -> str:
    what = "No regressor of" if len(lacking) == 1 else "Too few regressors of"
    verb = "is" if len(lacking) == 1 else "are"
    return f"{what} {_named(spec, lacking)} {verb} excluded from the equation of {spec.responses[k]!r}"


def require_exclusions(spec: Specification, argument: str) -> None:
    """Refuse to choose a copula for the user where that choice alone would identify an effect."""
    for k, lacking in _without_exclusion(spec):
        raise InputError(
            f"{_no_exclusion(spec, k, lacking)}, so only the functional form of the copula and the margins "
            f"could identify the effect of {_named(spec, lacking)}.",
            f"Give {argument}='independence' to assume that nothing unobserved moves both, as separate "
            "regressions do; or name a copula, such as 'gaussian', to rely on its form; or add an excluded "
            "regressor (an instrument).",
        )
    for k, by in _unexcluded_selectors(spec):
        raise InputError(
            f"{_no_exclusion(spec, k, [by])}, so only the functional form of the copula and the margins "
            "could identify the selection.",
            f"Give {argument}='independence' for a two-part model, which describes the selected rows; or "
            "name a copula, such as 'gaussian', to rely on its form; or add a regressor that moves only the "
            "selection.",
        )


def require_identified(spec: Specification) -> None:
    """Refuse a model whose copula leaves an effect unidentified, or hides that a regressor is a response."""
    if not spec.likelihood.is_joined:
        return
    refuse_competing_risks(spec.data, spec.responses)
    refuse_recodings(spec)
    for k, spanned in _unidentified(spec):
        raise UnsupportedError(
            f"The model is not identified. {_no_exclusion(spec, k, spanned)}, and with normal errors under "
            "a Gaussian copula every size of the effect fits equally well.",
            "Add an excluded regressor (an instrument), or give copula='independence' to assume that "
            "nothing unobserved moves both.",
        )


def identification_notes(spec: Specification) -> list[str]:
    """Return a sentence on each effect or margin that the copula's form identifies."""
    if not spec.likelihood.is_joined:
        return []
    flat = dict(_unidentified(spec))
    ended = [
        f"The event of {spec.responses[j]!r} ends the follow-up of {spec.responses[k]!r} (semi-competing "
        f"risks). The margin of {spec.responses[k]!r} is its time if nothing ended it, by the copula."
        for j, k in spec.ending_pairs
    ]
    basis = (
        f"is identified by functional form alone: by the {spec.copula.name} copula and the shapes of the "
        "margins. Other families may give another answer."
    )
    return (
        ended
        + [
            f"{_no_exclusion(spec, k, lacking)}, so the effect {'is not identified.' if k in flat else basis}"
            for k, lacking in _without_exclusion(spec)
        ]
        + [
            f"{_no_exclusion(spec, k, [by])}, so the selection {basis}"
            for k, by in _unexcluded_selectors(spec)
        ]
    )
