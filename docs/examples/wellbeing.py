"""Fit the OECD example, print its summary, and write its report in both formats."""

import copmodels as cm

data = cm.datasets.oecd()
formula = "water + support ~ log(lifeexp/100) | theta ~ lifeexp"
res = cm.copreg(formula, data, margins="mbur", copula="gumbel").fit()
print(res.summary())

report = res.report("wellbeing.html")
report.save("wellbeing.tex")
