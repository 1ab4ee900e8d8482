"""What the benchmarks share: timing on one core, and printing each figure beside its target."""

import time

from threadpoolctl import threadpool_limits


def seconds(call, repeats=5, budget=3.0):
    """Return the least CPU time of a call on one core, over the repeats that fit in the budget."""
    times = []
    with threadpool_limits(1):
        while len(times) < repeats and sum(times) < budget:
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
    return min(times)


def show(label, value, unit="", at_least=None, at_most=None):
    """Print one figure and, if it has a target, whether it meets it."""
    bounds = [f"{word} {bound:g}" for word, bound in ((">=", at_least), ("<=", at_most)) if bound is not None]
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    verdict = f"  [target {' and '.join(bounds)}: {'met' if met else 'MISSED'}]" if bounds else ""
    print(f"{label:<72}{value:>10.4g} {unit}{verdict}", flush=True)
