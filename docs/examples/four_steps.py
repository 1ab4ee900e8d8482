"""The four steps of the paper on quantile copula regression, on its OECD data."""

import copmodels as cm

data = cm.datasets.oecd()


def fit(formula):
    return cm.copreg(formula, data, margins="mbur", copula="gumbel").fit()


print("1. The responses' distributions")
print(cm.describe(data))
plain = fit("water + support ~ 1")
tests = plain.gof(rng=0)
print(tests.iloc[:6])

print("\n2. The copula that joins them")
print(cm.select("water + support ~ 1", data, margins=["mbur"]).head())
print(f"Gumbel: theta {plain.dependence()['theta'].iloc[0]:.4f}, CvM {tests.at['cvm', 'statistic']:.4f}")
print(tests.iloc[6:])

print("\n3. Each margin's median regression")
res = fit("water + support ~ log(lifeexp/100) | theta ~ log(lifeexp/100)")
print(res.lr_test("water ~ 1"), res.lr_test("support ~ 1"), res.residual_trends(), sep="\n")

print("\n4. Dependence that varies with life expectancy")
print(res.summary())
print(res.lr_test("theta ~ 1", reps=4999, rng=0))
print("Most influential:", res.influence()["theta:log(lifeexp / 100)"].abs().idxmax())
