"""Linear constraints on coefficients, written as text."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError

from copmodels.arguments import by_coefficient, require_order
from copmodels.errors import FormulaError, suggest
from copmodels.formula.limits import MAX_CHARACTERS, quoted
from copmodels.sizes import require_within

_OPERATORS = "+-*/=,()"
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?=$|[-+*/=,)])")
_UNKNOWN = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^-+*/=,])+")


def _squeeze(text: str) -> str:
    """Remove what spelling may vary: the kind of quote, and any space that does not part two words."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split())).replace("'", '"')


def _substitute(text: str, names: Sequence[str]) -> str:
    """Return the constraint with each coefficient called ``b<position>_``, which patsy cannot misread."""
    # Of names that differ only in spacing, the one typed exactly wins.
    ranked = sorted(range(len(names)), key=lambda j: names[j] in text)
    position = {_squeeze(names[j]): j for j in ranked}
    lengths = sorted({len(name) for name in position if name}, reverse=True)
    rest, pieces = _squeeze(text), []
    while rest:
        ends = (size for size in lengths if rest[size : size + 1] in _OPERATORS and rest[:size] in position)
        if size := next(ends, 0):
            pieces.append(f"b{position[rest[:size]]}_")
        elif number := _NUMBER.match(rest):
            size = number.end()
            pieces.append(repr(float(number.group())))
        elif rest[0] in _OPERATORS:
            size = 2 if rest.startswith("==") else 1
            pieces.append(rest[0])
        else:
            unknown = next(_UNKNOWN.finditer(rest)).group()
            raise FormulaError(
                f"Unknown coefficient {quoted(unknown)} in {quoted(text)}. {suggest(unknown, names)}"
            )
        rest = rest[size:]
    return " ".join(pieces)


def _by_labels(constraint: object, names: Sequence[str]) -> object:
    """Return a matrix, or a matrix and its constants, in the order that any labels give them."""
    if not (isinstance(constraint, tuple) and len(constraint) == 2):
        return by_coefficient(constraint, names, "The constraint")
    matrix, constants = constraint
    require_order(constants, "The constraint's right side")
    is_labelled = isinstance(matrix, pd.DataFrame) and isinstance(constants, pd.Series)
    if is_labelled and constants.index.is_unique and set(matrix.index) == set(constants.index):
        constants = constants.loc[matrix.index]
    return by_coefficient(matrix, names, "The constraint"), constants


def parse_constraint(constraint: object, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read linear constraints such as ``"theta:x = 0, y1:x = 2 * y2:x"``.

    Parameters
    ----------
    constraint : str, list of str, array, tuple or dict
        Text in any spacing. As in statsmodels, also a matrix, a matrix and constants, or values by name.
    names : sequence of str
        The coefficients' names.

    Returns
    -------
    coefs : ndarray of shape (m, len(names))
    constants : ndarray of shape (m,)
        The constraints are ``coefs @ params == constants``.
    """
    names = list(names)
    given = [constraint] if isinstance(constraint, str) else constraint
    matrix = given[0] if isinstance(given, tuple) and given and not isinstance(given[0], str) else given
    if isinstance(matrix, list | tuple | range) or np.ndim(matrix) > 1:  # type: ignore[arg-type]
        require_within("constraints", len(matrix))  # type: ignore[arg-type]
    given = _by_labels(given, names)
    if isinstance(given, list | tuple) and given and all(isinstance(text, str) for text in given):
        if max(map(len, given)) > MAX_CHARACTERS:
            raise FormulaError(f"A constraint is longer than the limit of {MAX_CHARACTERS:,} characters.")
        given = [_substitute(text, names) for text in given]
        names = [f"b{j}_" for j in range(len(names))]
    try:
        with np.errstate(all="ignore"):
            parsed = DesignInfo(names).linear_constraint(given)
    except (PatsyError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        raise FormulaError(
            f"Cannot read the constraint {quoted(constraint)}: {getattr(error, 'message', error)}. "
            "Write linear equations such as 'y1:x = 0, y1:z = 2 * y2:z'."
        ) from None
    if not (np.isfinite(parsed.coefs).all() and np.isfinite(parsed.constants).all()):
        raise FormulaError(f"The constraint {quoted(constraint)} divides by zero or is not finite.")
    return parsed.coefs, parsed.constants[:, 0]
