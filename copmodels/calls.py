"""Refusing a call whose arguments do not fit, with the spelling that was meant."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from copmodels.errors import InputError, suggest
from copmodels.spellings import argument_advice

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# statsmodels' names for arguments of the methods that results inherit, which work as ours do.
INHERITED = {"exog": "new", "fname": "path"}


def unknown_argument(name: str, known: Collection[str], function: str = "") -> InputError:
    """Return the refusal of an argument `name` by a `function` that takes `known`."""
    return InputError(
        f"There is no argument {name!r} here.", argument_advice(name, known, function) or suggest(name, known)
    )


def fitting_options(
    function: Callable[..., object], args: Sequence[object], options: Mapping[str, object]
) -> dict[str, object]:
    """Return `options` under the names that `function` takes, or raise `InputError` if they do not fit it."""
    signature = inspect.signature(function)
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    named = (name for name, given in signature.parameters.items() if given.kind is not given.POSITIONAL_ONLY)
    known = [name for name in named if name not in ("self", "cls", "options")]
    renamed = {old: new for old, new in INHERITED.items() if new in known and new not in options}
    fitting = {renamed.get(name, name): value for name, value in options.items()}
    for name in fitting:
        if name not in known and not is_open:
            raise unknown_argument(name, known, function.__name__)
    try:
        signature.bind(*args, **fitting)
    except TypeError as error:
        raise InputError(
            f"The call does not fit: {error}.", f"It takes {', '.join(known) or 'nothing'}."
        ) from None
    return fitting


def checked_call(function: Function) -> Function:
    """Make a public function raise `InputError`, in place of Python's `TypeError`, for wrong arguments."""

    @wraps(function)
    def call(*args: object, **options: object) -> object:
        # The signature is read only after a failure, so a right call pays nothing.
        try:
            return function(*args, **options)
        except TypeError as error:
            # A traceback that goes deeper comes from the function's body, and not from calling it.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
        return function(*args, **fitting_options(function, args, options))

    return cast(Function, call)


def checked_methods(cls: Class) -> Class:
    """Apply `checked_call` to the constructor and the public methods that a class itself defines."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, classmethod | staticmethod):
            setattr(cls, name, type(member)(checked_call(member.__func__)))
        elif inspect.isfunction(member):
            setattr(cls, name, checked_call(member))
    return cls
