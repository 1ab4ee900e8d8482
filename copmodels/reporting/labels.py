"""Readable names for variables, wherever their codes appear."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from copmodels.errors import FormulaError, InputError
from copmodels.formula import normalise
from copmodels.reporting.document import Table

GivenLabels = Mapping[str, str] | None

_QUOTED = r"""\bQ\((?P<quote>["'])(?P<column>(?:\\.|(?!(?P=quote)).)*)(?P=quote)\)"""
_LEVEL = r"\[[^\]]*\]"


class Labels:
    """Puts a user's labels in place of columns and terms, and unwraps ``Q("a b")``.

    Parameters
    ----------
    given : mapping, optional
        From a column, or a whole term such as ``"log(income)"``, to its label.
    """

    def __init__(self, given: GivenLabels = None) -> None:
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not all(isinstance(key, str) and key for key in given):
            raise InputError("labels must be a dict from names to labels, such as {'lifeexp': 'Life span'}.")
        self._given = {key: str(label) for key, label in given.items()}
        for key in given:
            with suppress(FormulaError):  # A column's name need not be valid code.
                self._given.setdefault(normalise(key), self._given[key])
        keys = "|".join(map(re.escape, sorted(filter(None, self._given), key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"{_QUOTED}|(?P<key>(?<![\w.])(?:{keys})(?![\w(]))|{_LEVEL}")

    def __call__(self, code: object) -> str:
        """Return a name, term or coefficient as a reader should see it. Levels of factors are left alone."""
        text = str(code)
        return self._given[text] if text in self._given else self._pattern.sub(self._replacement, text)

    def is_given(self, code: str) -> bool:
        """Tell whether the user labelled exactly this."""
        return code in self._given

    def _replacement(self, match: re.Match[str]) -> str:
        if match.group() in self._given or match["column"] is None:
            return self._given[match.group()] if match["key"] or match["quote"] else match.group()
        column = re.sub(r"""\\([\\"'])""", r"\1", match["column"])
        return self._given.get(column, column)

    def table(self, table: Table) -> Table:
        """Return a table whose rows are named in code, with those relabelled."""
        return replace(table, frame=table.frame.rename(index=self))
