"""Forward-mode derivatives to second order, over NumPy arrays.

A `Jet` keeps only the derivatives that exist, so a density written once, as plain arithmetic, gives its
value, gradient and Hessian. Arrays broadcast: what is constant across rows is computed once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

Floats: TypeAlias = float | np.ndarray
"""Values without derivatives: one for all rows, or an array."""
Mask: TypeAlias = bool | np.bool_ | np.ndarray
"""Truth values: one for all rows, or an array."""
Real: TypeAlias = Any
"""`Floats` or a `Jet`. It is not their union because NumPy's stubs cannot say that a jet gives a jet."""
Gradient: TypeAlias = dict[int, Floats]
Hessian: TypeAlias = dict[tuple[int, int], Floats]
Key = TypeVar("Key", int, tuple[int, int])
"""What a `Gradient` or a `Hessian` is indexed by."""

# Seeds hold this very object, so that multiplying by it can be skipped.
ONE = 1.0
# An outer product with more entries than this stays factored.
WIDE = 64

UFUNCS: dict[np.ufunc, Callable[..., Real]] = {}


class Product(NamedTuple):
    """A factored part of a Hessian: A + A', with A = scale · Σ coupling[a, b] · left[a] ⊗ right[b].

    Summed over rows it is one matrix product, which keeps models with many responses quick.
    """

    scale: Floats
    left: Sequence[Gradient]
    right: Sequence[Gradient]
    coupling: np.ndarray


class Mixed(Sequence[Gradient]):
    """A side of a `Product`: many gradients, each times its own mixture of a few rows of values, then `rest`.

    `mix` has shape (batch, gradients, few) and `basis` (batch, few, rows). Where the gradients are the same
    in every row, the sum over rows then needs only the few.
    """

    def __init__(
        self, grads: Sequence[Gradient], mix: np.ndarray, basis: np.ndarray, rest: Sequence[Gradient] = ()
    ) -> None:
        self.grads, self.mix, self.basis, self.rest = grads, mix, basis, rest

    def __len__(self) -> int:
        return len(self.grads) + len(self.rest)

    @cached_property
    def _written_out(self) -> list[Gradient]:
        return [*map(scaled, self.grads, (self.mix @ self.basis).swapaxes(0, 1)), *self.rest]

    def __getitem__(self, index: Any) -> Any:
        return self._written_out[index]


class Jet:
    """A value with its derivatives by numbered variables.

    Attributes
    ----------
    value : ndarray
    grad : dict
        First derivatives, by variable.
    hess : dict or None
        Second derivatives, by pairs i <= j. None where only first derivatives are wanted.
    products : tuple of Product
        The rest of the Hessian.
    """

    __slots__ = ("value", "grad", "hess", "products")

    def __init__(
        self, value: Floats, grad: Gradient, hess: Hessian | None, products: tuple[Product, ...] = ()
    ) -> None:
        self.value, self.grad, self.hess, self.products = value, grad, hess, products

    def through(self, value: Floats, first: Floats, second: Floats | None = None) -> Jet:
        """Return f(self), given the value of f and its two derivatives."""
        grad = scaled(self.grad, first)
        if self.hess is None:
            return Jet(value, grad, None)
        result = Jet(value, grad, scaled(self.hess, first), _scaled_products(self.products, first))
        if second is not None:
            result._add_square(second, self.grad)
        return result

    def expanded(self) -> Jet:
        """Return the same jet with every second derivative written out."""
        if not self.products:
            return self
        hess = dict(self.hess or {})
        for scale, left, right, coupling in self.products:
            for a, b in np.ndindex(len(left), len(right)):
                _add_outer(hess, scaled(left[a], scale * coupling[..., a, b]), right[b])
        return Jet(self.value, self.grad, hess)

    def map(self, function: Callable[..., Floats]) -> Jet:
        """Apply a linear operation on arrays, such as indexing, to the value and every derivative."""
        whole = self.expanded()
        hess = None if whole.hess is None else {key: function(d) for key, d in whole.hess.items()}
        return Jet(function(whole.value), {key: function(d) for key, d in whole.grad.items()}, hess)

    def _add_square(self, factor: Floats, grad: Gradient) -> None:
        hess = self.hess
        assert hess is not None
        if len(grad) ** 2 > WIDE:
            self.products += (Product(0.5 * factor, [grad], [grad], np.ones((1, 1))),)
            return
        for i, a in grad.items():
            left = factor if a is ONE else factor * a
            for j, b in grad.items():
                if i <= j:
                    term = left if b is ONE else left * b
                    hess[i, j] = hess[i, j] + term if (i, j) in hess else term

    def _add_cross(self, factor: Floats, left: Gradient, right: Gradient) -> None:
        assert self.hess is not None
        if len(left) * len(right) > WIDE and min(len(left), len(right)) > 2:
            self.products += (Product(factor, [left], [right], np.ones((1, 1))),)
        elif len(left) <= len(right):
            _add_outer(self.hess, scaled(left, factor), right)
        else:
            _add_outer(self.hess, scaled(right, factor), left)

    def __add__(self, other: Real) -> Jet:
        if type(other) is not Jet:
            return Jet(self.value + other, self.grad, self.hess, self.products)
        hess = None if self.hess is None else _merge(dict(self.hess), other.hess or {})
        grad = _merge(dict(self.grad), other.grad)
        return Jet(self.value + other.value, grad, hess, self.products + other.products)

    def __sub__(self, other: Real) -> Jet:
        if type(other) is not Jet:
            return Jet(self.value - other, self.grad, self.hess, self.products)
        hess = None if self.hess is None else _less(self.hess, other.hess or {})
        products = self.products + _scaled_products(other.products, -1.0)
        return Jet(self.value - other.value, _less(self.grad, other.grad), hess, products)

    def __mul__(self, other: Real) -> Jet:
        if type(other) is not Jet:
            return self.through(self.value * other, other)
        result = self.through(self.value * other.value, other.value)
        _merge(result.grad, scaled(other.grad, self.value))
        if result.hess is not None:
            _merge(result.hess, scaled(other.hess or {}, self.value))
            result.products += _scaled_products(other.products, self.value)
            result._add_cross(ONE, self.grad, other.grad)
        return result

    def __truediv__(self, other: Real) -> Jet:
        return self * (1.0 / other)

    def __rtruediv__(self, other: Real) -> Jet:
        inverse = 1.0 / self.value
        value = other * inverse
        first = -value * inverse
        return self.through(value, first, None if self.hess is None else -2.0 * first * inverse)

    def __rsub__(self, other: Real) -> Jet:
        return self.through(other - self.value, -1.0)

    def __neg__(self) -> Jet:
        return self.through(-self.value, -1.0)

    def __pow__(self, power: Real) -> Jet:
        x = self.value
        if type(power) is Jet:
            return np.exp(power * np.log(self))  # type: ignore[call-overload]
        if np.ndim(power) == 0 and power == 2:
            return self.through(x * x, 2.0 * x, 2.0)
        return self.through(x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2))

    def __rpow__(self, base: Real) -> Jet:
        return np.exp(self * np.log(base))

    __radd__ = __add__
    __rmul__ = __mul__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Real, **options: object) -> Real:
        if method != "__call__" or options or ufunc not in UFUNCS:
            return NotImplemented
        return UFUNCS[ufunc](*inputs)


UFUNCS[np.add] = lambda a, b: a + b if type(a) is Jet else b + a
UFUNCS[np.multiply] = lambda a, b: a * b if type(a) is Jet else b * a
UFUNCS[np.subtract] = lambda a, b: a - b if type(a) is Jet else b.__rsub__(a)
UFUNCS[np.divide] = lambda a, b: a / b if type(a) is Jet else b.__rtruediv__(a)
UFUNCS[np.power] = lambda a, b: a**b if type(a) is Jet else b.__rpow__(a)
UFUNCS[np.negative] = Jet.__neg__


def scaled(entries: dict[Key, Floats], factor: Floats) -> dict[Key, Floats]:
    """Return derivatives multiplied by a factor."""
    if factor is ONE:
        return dict(entries)
    return {key: factor if d is ONE else factor * d for key, d in entries.items()}


def _scaled_products(products: tuple[Product, ...], factor: Floats) -> tuple[Product, ...]:
    return products and tuple(product._replace(scale=product.scale * factor) for product in products)


def _merge(total: dict[Key, Floats], entries: dict[Key, Floats]) -> dict[Key, Floats]:
    for key, d in entries.items():
        total[key] = total[key] + d if key in total else d
    return total


def _less(entries: dict[Key, Floats], others: dict[Key, Floats]) -> dict[Key, Floats]:
    total = dict(entries)
    for key, d in others.items():
        total[key] = total[key] - d if key in total else -d
    return total


def _add_outer(hess: Hessian, left: Gradient, right: Gradient) -> None:
    for i, a in left.items():
        for j, b in right.items():
            term = a if b is ONE else b if a is ONE else a * b
            if i == j:
                term = 2.0 * term
            key = (i, j) if i <= j else (j, i)
            hess[key] = hess[key] + term if key in hess else term


def variable(value: Floats, number: int, order: int) -> Real:
    """Return `value` as variable `number`, carrying derivatives up to `order` (0, 1 or 2)."""
    return Jet(value, {number: ONE}, {} if order == 2 else None) if order else value


def value_of(x: Real) -> Any:
    """Return `x` without its derivatives."""
    return x.value if type(x) is Jet else x


def order_of(args: Iterable[Real]) -> int:
    """Return the order of the derivatives that `args` carry."""
    for x in args:
        if type(x) is Jet:
            return 1 if x.hess is None else 2
    return 0


def seeded(args: Sequence[Real], order: int) -> list[Real]:
    """Return `args` with each jet replaced by a fresh variable, numbered by its position."""
    return [variable(x.value, i, order) if type(x) is Jet else x for i, x in enumerate(args)]


def compose(value: Floats, first: Gradient, second: Hessian | None, args: Sequence[Real]) -> Real:
    """Apply the chain rule to a function whose derivatives by the positions of `args` are given."""
    order = order_of(args)
    if not order:
        return value
    result = Jet(value, {}, {} if order == 2 else None)
    for i, d in first.items():
        x = args[i]
        if type(x) is Jet:
            _merge(result.grad, scaled(x.grad, d))
            if result.hess is not None:
                _merge(result.hess, scaled(x.hess or {}, d))
                result.products += _scaled_products(x.products, d)
    if order == 2:
        for (i, j), d in (second or {}).items():
            if type(args[i]) is Jet and type(args[j]) is Jet:
                if i == j:
                    result._add_square(d, args[i].grad)
                else:
                    result._add_cross(d, args[i].grad, args[j].grad)
    return result


def chain(function: Callable[..., Real], *args: Real) -> Real:
    """Return ``function(*args)``, differentiated by its own arguments and chained once.

    This is quicker than a plain call where the arguments depend on more variables than they number.
    """
    jets = [x for x in args if type(x) is Jet]
    if all(len(x.grad) == 1 for x in jets):
        return function(*args)
    local = function(*seeded(args, order_of(jets)))
    if type(local) is not Jet:
        return local
    return compose(local.value, local.grad, local.expanded().hess, args)


def total(terms: Iterable[Real]) -> Real:
    """Return the sum of `terms`, in time linear in their number."""
    terms = list(terms)
    values = [value_of(term) for term in terms]
    value = sum(values[1:], values[0]) if values else 0.0
    return compose(value, dict.fromkeys(range(len(terms)), ONE), None, terms)
