"""Time treatment effects, mediation and expectations with their intervals, beside a fit of the same model."""

import numpy as np
import pandas as pd
from harness import seconds, show
from scipy import special, stats

import copmodels as cm

ROWS, TERMS = 5000, "x1 + x2 + x3 + x4"


def confounded(rng):
    data = pd.DataFrame(rng.standard_normal((ROWS, 5)), columns=["x1", "x2", "x3", "x4", "z"])
    first, noise = rng.standard_normal((2, ROWS))
    index, error = 0.3 * (data.x1 - data.x2), 0.5 * first + np.sqrt(0.75) * noise
    d, places = 1 * (index + data.z + first > 0), special.ndtr(error)
    mean = np.exp(0.5 * d + index)
    outcomes = {
        "normal": 0.5 * d + index + error,
        "probit": 1 * (0.5 * d + index + error > 0),
        "gamma": stats.gamma.ppf(places, 2) * mean / 2,
        "poisson": stats.poisson.ppf(places, mean),
    }
    return data.assign(
        d=d, later=1 * (outcomes["normal"] + d / 2 + rng.standard_normal(ROWS) > 0), **outcomes
    )


if __name__ == "__main__":
    data = confounded(np.random.default_rng(0))
    for margin in ("probit", "normal", "gamma", "poisson"):
        formula = f"d ~ {TERMS} + z | {margin} ~ d + {TERMS}"

        def fitted(formula=formula, margin=margin):
            return cm.copreg(formula, data, margins=["probit", margin]).fit()

        one_fit, results = seconds(fitted), fitted()
        for kind in ("ate", "att"):
            effect = seconds(lambda r=results, kind=kind: r.treatment_effect("d", kind=kind))
            label = f"{kind.upper()} on a {margin} outcome, 5,000 rows ({1000 * effect:.0f} ms), in fits"
            show(label, effect / one_fit, at_most=2)
    formula = f"normal ~ d + {TERMS} | later ~ d + normal + {TERMS}"
    chain = cm.copreg(formula, data, margins=["normal", "probit"], copula="independence").fit()
    show("Mediation, 5,000 rows", seconds(lambda: chain.mediation("d", "normal")), "s")
    show("The same at one tau", seconds(lambda: chain.mediation("d", "normal", tau=0.2)), "s")
    claims = cm.copreg(f"poisson + gamma ~ {TERMS}", data, margins=["poisson", "gamma"]).fit()
    loss = seconds(lambda: claims.expect(lambda y: y["poisson"] * y["gamma"], total=True))
    show("The expected loss of 5,000 rows", loss, "s")
