"""Derivatives of a long computation whose steps each involve few variables.

Carried forward, second derivatives grow with every step. A tape gives each step's results fresh variables,
and applies the chain rule once, backwards, at the end.
"""

from copmodels.numerics.jet import Hessian, Jet, Real, compose, order_of, scaled, variable


def _add(total: dict, entries: dict) -> None:
    for key, d in entries.items():
        total[key] = total[key] + d if key in total else d


class Tape:
    """Records inputs and intermediate results. Arrays without derivatives pass through it."""

    def __init__(self) -> None:
        self._recorded: list[Jet] = []
        self._inputs = 0

    def cut(self, x: Real) -> Real:
        """Return a result, which was computed from the tape's variables, as a fresh variable."""
        if type(x) is not Jet:
            return x
        self._recorded.append(x)
        return variable(x.value, len(self._recorded) - 1, order_of([x]))

    def enter(self, x: Real) -> Real:
        """Return an input as a fresh variable. All inputs come before any result."""
        self._inputs += type(x) is Jet
        return self.cut(x)

    def close(self, result: Real) -> Real:
        """Return a result with its derivatives by the variables of the inputs."""
        if type(result) is not Jet:
            return result
        inputs, steps = self._recorded[: self._inputs], self._recorded[self._inputs :]
        slopes = dict(result.grad)
        curves: Hessian = dict(result.expanded().hess or {})
        for number, step in reversed(list(enumerate(steps, len(inputs)))):
            if (slope := slopes.pop(number, None)) is not None:
                _add(slopes, scaled(step.grad, slope))
                _add(curves, scaled(step.expanded().hess or {}, slope))
        if result.hess is None:
            return compose(result.value, slopes, None, inputs)
        # Each step's curvature is in `curves` by now, so only its slopes remain to be carried forward.
        lines = [Jet(x.value, x.grad, None) for x in inputs]
        for step in steps:
            lines.append(compose(step.value, step.grad, None, lines))
        return compose(result.value, slopes, curves, [*inputs, *lines[len(inputs) :]])
