"""Dependence that changes over time, with errors that allow for serial correlation."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import copmodels as cm

rng = np.random.default_rng(0)
time = np.arange(1200)
first, second = lfilter([np.sqrt(1 - 0.4**2)], [1, -0.4], rng.normal(size=(2, len(time))))
rho = np.tanh(0.4 + 0.7 * np.sin(time / 200))
data = pd.DataFrame({"time": time, "a": first, "b": rho * first + np.sqrt(1 - rho**2) * second})

res = cm.copreg("a + b ~ 1 | theta ~ s(time)", data).fit(cov_type="HAC", cov_kwds={"maxlags": 10})
print(res.summary())

some = data.iloc[100::250]
columns = ["theta", "theta_ci_lower", "theta_ci_upper"]
blocks = res.bootstrap(299, kind="block", block_length=20, rng=0)
table = pd.concat(
    {"HAC": res.dependence(some)[columns], "blocks": blocks.dependence(some)[columns[1:]]}, axis=1
)
table["true", "theta"] = rho[some.index]
print(table.round(2))
res.plot_dependence().savefig("time_varying.png")
