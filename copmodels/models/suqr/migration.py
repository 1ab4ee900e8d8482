"""Opening a posterior of format 1."""

import numpy as np

from copmodels.engine.mcmc.convergence import Schedule
from copmodels.fitted.migration import changed_formula, has_saved_likelihood
from copmodels.fitted.specification import Specification
from copmodels.formula.state import State
from copmodels.models.suqr.posterior import Posterior
from copmodels.models.suqr.sampling import sample_posterior

# Two runs of one posterior give log-likelihoods, at their means, well within this of each other.
SAME_POSTERIOR = 1.0


def posterior_of_format_1(spec: Specification, state: State) -> Posterior:
    """Return the posterior that format 1 saved. If a smooth's basis has come out rotated, draw it again."""
    plain = {"covariance": ["HC0", {"correction": False}], "unmeasured": []}
    saved = Posterior.from_state(spec, {**state["posterior"], **plain})
    if has_saved_likelihood(saved, state["fit"]):
        return saved
    smooth = {key.equation.position for key in spec.smooths}
    unbent = [j for j in range(len(spec.responses)) if j not in smooth]
    if not smooth or not has_saved_likelihood(saved, state["fit"], unbent):
        raise changed_formula(spec)
    chains, draws, _ = saved.run.draws.shape
    schedule, rng = Schedule(chains, draws, progress=False), np.random.default_rng(0)
    drawn = sample_posterior(spec, saved.kind, saved.prior, schedule, rng, saved.smoothing)
    if spec.sample.runs_own_code and not np.allclose(
        drawn.logliks, state["fit"]["loglik"], 0, SAME_POSTERIOR
    ):
        raise changed_formula(spec)
    return drawn
