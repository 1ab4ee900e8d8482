"""Reading the families that a user names, and storing them as plain data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from copmodels import copulas, margins
from copmodels.copulas import Copula
from copmodels.errors import InputError, suggest
from copmodels.formula import normalise, quote
from copmodels.margins import Margin
from copmodels.margins.discrete import MAX_CATEGORIES


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        given = list(given.values())
    return [item for part in given for item in _listed(part)] if isinstance(given, list | tuple) else [given]


def parameter_names(margin_choices: Any, copula_choices: Any) -> tuple[set[str], set[str]]:
    """Return the names that may head a part of a formula, for margins and for copulas."""
    own_margins: list[Any] = [*margins.REGISTRY.values(), *map(margins.get, _listed(margin_choices))]
    own_copulas: list[Any] = [*copulas.REGISTRY.values(), *map(copulas.get, _listed(copula_choices))]
    of_margins = {p.name for family in own_margins for p in family.parameters[1:]}
    of_margins |= {"zero", "one", *(f"cut{k}" for k in range(1, MAX_CATEGORIES))}
    return of_margins, {p.name.partition("(")[0] for family in own_copulas for p in family.parameters}


def find_name(key: Any, names: Sequence[str], what: str = "response") -> int:
    """Return the position of the name that `key` spells, as a column's name or as code."""
    spellings = [key, quote(str(key))]
    if not any(spelling in names for spelling in spellings) and isinstance(key, str):
        with suppress(InputError):
            spellings.append(normalise(key))
    for position, name in enumerate(names):
        if name.replace("'", '"') in [str(spelling).replace("'", '"') for spelling in spellings]:
            return position
    raise InputError(f"{key!r} is not a {what} of the model. {suggest(key, names)}")


def one_each(given: Any, names: Sequence[str], what: str, default: Any) -> list[Any]:
    """Return a value per name, from one value, a list in order, or a dict in which `default` fills gaps."""
    if isinstance(given, Mapping):
        by_position = {find_name(key, names): value for key, value in given.items()}
        return [by_position.get(position, default) for position in range(len(names))]
    if isinstance(given, str) or not hasattr(given, "__len__") or isinstance(given, type):
        return [given] * len(names)
    if len(given) != len(names):
        raise InputError(
            f"{what} has {len(given)} entries for {len(names)} variables ({', '.join(names)}). Give one for "
            "all, one for each, or a dict by name."
        )
    return list(given)


def _class_name(family: Any) -> str:
    return _class_name(family.base) if hasattr(family, "base") else type(family).__name__


def families_state(own_margins: Sequence[Margin], copula: Copula) -> dict[str, Any]:
    """Return families as plain data."""
    described = [{"name": m.name, "class": _class_name(m), "options": m.options} for m in own_margins]
    return {"margins": described, "copula": {"name": copula.name, "class": _class_name(copula)}}


def restore_families(state: Mapping[str, Any]) -> tuple[list[Margin], Copula]:
    """Undo `families_state`."""

    def found(get: Any, described: Mapping[str, Any]) -> Any:
        try:
            family = get(described["name"], **described.get("options", {}))
        except InputError:
            family = None
        if family is None or _class_name(family) != described["class"]:
            raise InputError(
                f"The model uses your own family {described['class']}. Before loading, define it and pass "
                "it to cm.margins.register or cm.copulas.register."
            )
        return family

    return [found(margins.get, margin) for margin in state["margins"]], found(copulas.get, state["copula"])
