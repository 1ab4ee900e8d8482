"""Reading the families and names that a user gives, and storing families as plain data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from copmodels import copulas, margins
from copmodels.arguments import as_list, by_name, require_order
from copmodels.copulas import Copula, Vine
from copmodels.errors import InputError, suggest
from copmodels.formula import normalise, quote
from copmodels.formula.grammar import Formula
from copmodels.formula.state import State
from copmodels.margins import Margin
from copmodels.margins.discrete import MAX_CATEGORIES

Item = TypeVar("Item")
Family = TypeVar("Family", Margin, Copula)
MarginLike: TypeAlias = str | Margin | type[Margin]
CopulaLike: TypeAlias = str | Copula | type[Copula]
OneEach: TypeAlias = Item | Sequence[Item] | Mapping[str, Item]
"""One value for all responses, a list in their order, or a dict by name."""
Families: TypeAlias = tuple[Sequence[Margin], Copula]


def every_family(given: object) -> list:
    """Return each family in one, a list or a dict of them, or a dict of lists."""
    items = list(given.values()) if isinstance(given, Mapping) else as_list(given)
    return [family for item in items if item is not None for family in as_list(item)]


def parameter_names(
    given_margins: Iterable[MarginLike], given_copulas: Iterable[CopulaLike]
) -> tuple[set[str], set[str]]:
    """Return the names that may head a part of a formula, for margins and for copulas."""
    of_margins = {"zero", "one", *(f"cut{k}" for k in range(1, MAX_CATEGORIES))}
    every = [family.parameters for family in margins.REGISTRY.values()]
    every += [margins.get(given).parameters for given in given_margins]
    of_margins |= {p.name for parameters in every for p in parameters[1:] if p.takes_formula}
    # These head a part bare, so any other copula's would take a name from the responses of every model.
    of_copulas = {"theta", "df", "delta"}
    return of_margins, of_copulas | {p.stem for given in given_copulas for p in copulas.get(given).parameters}


def find_name(key: object, names: Sequence[str], what: str = "response") -> int:
    """Return the position of the name that `key` spells, as a column's name or as code."""
    spellings = [str(key), quote(str(key))]
    if not any(spelling in names for spelling in spellings):
        spellings.append(normalise(str(key)))
    for position, name in enumerate(names):
        if name.replace("'", '"') in [spelling.replace("'", '"') for spelling in spellings]:
            return position
    raise InputError(f"{key!r} is not a {what} of the model. {suggest(key, names)}")


def one_each(given: object, names: Sequence[str], what: str, default: object) -> list[Any]:
    """Return a value per name, from one value, a list in order, or a dict in which `default` fills gaps."""
    require_order(given, what)
    given = by_name(given, what)
    if isinstance(given, Mapping):
        by_position = {find_name(key, names): value for key, value in given.items()}
        return [by_position.get(position, default) for position in range(len(names))]
    values = as_list(given)
    if len(values) == 1 and values[0] is given:
        return values * len(names)
    if len(values) != len(names):
        raise InputError(
            f"{what} has {len(values)} entries for {len(names)} variables ({', '.join(names)}). Give one for "
            "all, one for each, or a dict by name."
        )
    return values


def one_per_response(given: object, formula: Formula, what: str) -> list[Any]:
    """Return `one_each`, in which a value for a switching response serves for both of its regimes."""
    names, stems = [r.name for r in formula.responses], [r.stem for r in formula.responses]
    written, given = list(dict.fromkeys(stems)), by_name(given, what)
    if isinstance(given, Mapping):
        by_regime = any(str(key).endswith(("[0]", "[1]")) for key in given)
    else:
        by_regime = len(as_list(given)) == len(names)
    if by_regime or names == stems:
        return one_each(given, names, what, None)
    values = one_each(given, written, what, None)
    return [values[written.index(stem)] for stem in stems]


def own_class(family: Margin | Copula) -> str | None:
    """Return the name of a family's class if that is the user's own. The package's go by name alone."""
    if isinstance(family, Vine):
        return next(filter(None, map(own_class, family.stated_pairs.values())), None)
    kind = type(family.core)
    return None if kind.__module__.startswith("copmodels.") else kind.__name__


def start_remedy(used_margins: Sequence[Margin], copula: Copula, otherwise: str) -> str:
    """Tell the author of a family what to write if a fit cannot start; or return `otherwise`."""
    section = "See 'Starting values' in the manual's page on families."
    if own := next(filter(None, map(own_class, used_margins)), None):
        return (
            f"Give {own} starting values at which every row has a density, by writing its rough_shape or "
            f"rough_location. {section}"
        )
    if own := own_class(copula):
        return f"Give {own} starting values at which every row has a density, by writing its start. {section}"
    return otherwise


def families_state(used_margins: Sequence[Margin], copula: Copula) -> dict[str, object]:
    """Return families as plain data."""
    described = [{"name": m.name, "own_class": own_class(m), "options": m.options} for m in used_margins]
    options = {"pairs": copula.structure, "chosen_by": copula.chosen_by} if isinstance(copula, Vine) else {}
    return {
        "margins": described,
        "copula": {"name": copula.name, "own_class": own_class(copula), "options": options},
    }


def _restored(get: Callable[..., Family], described: State) -> Family:
    try:
        family = get(described["name"], **described["options"])
    except InputError:
        family = None
    if family is None or own_class(family) != described["own_class"]:
        raise InputError(
            f"The model uses your own family {described['own_class'] or described['name']}. Before loading, "
            "define it and pass it to cm.margins.register or cm.copulas.register."
        )
    return family


def _copula(name: str, pairs: Mapping[str, str] | None = None, chosen_by: str = "") -> Copula:
    if not pairs:
        return copulas.get(name)
    vine = Vine(pairs)
    vine.chosen_by = chosen_by
    return vine


def restore_families(state: State) -> Families:
    """Undo `families_state`."""
    return [_restored(margins.get, margin) for margin in state["margins"]], _restored(
        _copula, state["copula"]
    )
