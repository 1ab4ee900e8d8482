"""What users of R, Stata and statsmodels type by habit, and how to say it here."""

import re
from collections.abc import Collection

# Ours, by the names that it goes by elsewhere. A habit may stand for several, of which a function has one.
_ARGUMENTS = {
    "margins": "family families margin marginals dist distr distribution",
    "copula": "copulas bivd cop",
    "copulas": "copula",
    "q": "tau taus quantile quantiles qs p probs",
    "qs": "q tau taus quantile quantiles probs",
    "rng": "seed random_state random_seed",
    "reps": "nrep nreps n_boot nboot r b nsim n_resamples nsimulations repetitions n size",
    "draws": "iter n_iter niter ndraw ndraws samples n_samples nsamples num_samples mcmcsize",
    "chains": "nchains n_chains num_chains",
    "n_jobs": "cores ncpus ncores workers",
    "new": "newdata new_data data x",
    "data": "df dataset",
    "formula": "model",
    "which": "type what",
    "kind": "type method",
    "missing": "na_action na_rm dropna",
    "maxiter": "maxit max_iter iterate iterlim",
    "progress": "verbose progressbar disp",
    "prior": "priors",
    "start_params": "start init",
    "groups": "cluster clusters group",
    "k": "cv n_splits nfolds n_folds",
}
_ROBUST = "Write fit(cov_type='HC1') for the robust errors of Stata, or 'HC3' for those of R's sandwich."
_CLUSTERED = "For clustered errors, write fit(cov_type='cluster', cov_kwds={'groups': ...})."
_FULL = "For full maximum likelihood, write cm.copreg(...).fit(estimator='fml')."
_STAGES = "For two stages, write cm.copreg(...).fit(estimator='ifm')."
_ARGUMENT_ADVICE = {
    "weights weight w wt var_weights fweight fweights pweight pweights aweight aweights sample_weight": (
        "cm.copreg and cm.pathmodel take freq_weights= for counts of identical rows, and sample_weights= for "
        "inverse probabilities of selection. For rows of unequal precision, give sigma(y) a formula."
    ),
    "freq_weights sample_weights": "Weights go to cm.copreg or cm.pathmodel. cm.suqr takes none.",
    "groups group cluster clusters": f"{_CLUSTERED} To model them, write re(g) or give within=.",
    "within time waves wave subject entity panel id correlation cormat corstr cov_struct": (
        "cm.copreg(..., within='id', time='wave') joins the rows of each group, with a copula such as "
        f"'gaussian_exchangeable' or 'gaussian_ar1'. {_CLUSTERED}"
    ),
    "random re_formula vc_formula exog_re": "Random effects are terms of the formula: re(g), or (1 + x | g).",
    "reml nagq": "Leave it out: variances are by REML, and the quadrature's nodes are chosen for you.",
    "re_form allow_new_levels": (
        "Leave it out. To average over groups, give the rows a label that the fit has not seen."
    ),
    "absorb fixef": "Write C(g) in the formula. It may have very many levels.",
    "robust vce vcov se": f"{_ROBUST} {_CLUSTERED}",
    "maxlags": "Write fit(cov_type='HAC', cov_kwds={'maxlags': ...}).",
    "cov_type cov_kwds estimator method": "Where a model has that choice, it is an argument of fit().",
    "q tau quantile": "The level goes to cm.suqr(..., q=), or to a margin: cm.margins.get('ald', q=0.9).",
    "link": "A link belongs to a margin: margins=cm.margins.get('bernoulli', link='probit').",
    "offset exposure": "Write it in the formula: offset(o), or offset(log(exposure)).",
    "rng seed random_state": "Nothing here is random. What is, such as bootstrap(), takes rng=.",
    "tune warmup burn burnin burn_in thin": "The sampler warms itself up and keeps every draw. Leave it out.",
    "disp full_output retall callback skip_hessian": "Leave it out. mle_retvals tells how the search ended.",
    "tol gtol xtol ftol": "Leave it out: a fit runs until its gradient vanishes.",
    "transform": "Leave it out: new rows always go through the formula.",
    "yname xname": "For readable names, write report(labels={...}) or cm.compare(results, labels={...}).",
    "at atexog dummy count": "For chosen values, write get_margeff(at={'age': 40}) or get_margeff(new=rows).",
    "margins family": "cm.copreg and cm.pathmodel take margins= and copula=, and cm.suqr only copula=.",
    "level": "Write alpha=, which is 1 - level.",
}

# Where a habit means something else than it does in the rest of the package.
_ADVICE_BY_FUNCTION = {
    "get_margeff": {
        "method": (
            "Effects are always dy/dx, averaged over the rows. For an elasticity, put log(x) in the formula "
            "under a log link, and read its coefficient."
        ),
    },
}

_MARGINS = {
    "normal": "n no norm gauss ols linear",
    "bernoulli": "binary bi",
    "beta_binomial": "betabinomial betabinom bb",
    "tweedie": "tw compoundpoisson",
    "generalized_gamma": "gengamma generalisedgamma generalizedgamma gg",
    "singh_maddala": "sm singhmaddala sinmad burr burr12",
    "spline_ph": "cox coxph ph roystonparmar",
    "negbin": "nbinom nb nb2 nbi nbreg negativebinomial negbinomial nbinom2 quasipoisson",
    "ordinal": "ordered ologit orderedlogit polr cumulative",
    "poisson": "p po pois",
    "zero_inflated_poisson": "zip",
    "zero_inflated_negbin": "zinb",
    "zero_truncated_poisson": "ztp tp",
    "lognormal": "ln lnorm logno",
    "logistic": "lo",
    "gumbel_l": "gu",
    "gumbel_r": "rgu",
    "gamma": "ga",
    "invgauss": "ig inversegaussian",
    "weibull": "wei",
    "fisk": "loglogistic",
    "beta": "be betareg",
    "gpd": "gp genpareto pareto generalizedpareto",
    "pearson3": "pe3 pearsoniii",
    "skew_t": "skewt sstd st3",
    "t": "student studentt tf",
    "ald": "quantile quantreg qreg rq",
}
_COPULAS = {
    "independence": "i indep independent product none",
    "gaussian": "n gauss norm unstructured un corsymm",
    "gaussian_exchangeable": "exchangeable exch cs compsymm corcompsymm equicorrelated",
    "gaussian_ar1": "ar ar1 car1 corar1 corcar1 autoregressive",
    "t": "student studentt",
    "frank": "f",
    "plackett": "pl",
    "clayton": "c c0",
    "gumbel": "g g0",
    "joe": "j j0",
    "galambos": "gal gal0",
    "husler_reiss": "hr huslerreiss hueslerreiss hüslerreiss",
    "tawn": "alog",
}
_VALUE_ADVICE = {
    "margin": {
        "oprobit orderedprobit": "Write cm.margins.get('ordinal', link='probit').",
        "gumbel": "Write 'gumbel_r' for maxima, or 'gumbel_l' for minima.",
        "binomial binom": "Write 'bernoulli' for zeros and ones, or 'binomial' with trials(k, n).",
        "tobit": "Write 'normal', with a response such as censored(y, left=y <= 0).",
    },
    "copula": {"c0c90": "Write 'clayton_signed'.", "g0g90": "Write 'gumbel_signed'.",
               "j0j90": "Write 'joe_signed'.",
               "rvine cvine dvine regularvine": "Write 'vine', or state its pairs with cm.copulas.Vine."},
    "method": {"ml mle fml fiml": _FULL, "ifm twostage twostep": _STAGES},
    "cov_type": {"robust sandwich white hc huber": _ROBUST, "clustered": _CLUSTERED,
                 "neweywest newey nw": "Write 'HAC'.", "oim classical iid": "Write 'nonrobust'."},
}  # fmt: skip


def _listed_under(word: str, table: dict[str, str]) -> list[str]:
    return [ours for ours, habits in table.items() if word in habits.split()]


def _advice(word: str, table: dict[str, str]) -> str:
    return next((advice for habits, advice in table.items() if word in habits.split()), "")


def argument_advice(name: str, known: Collection[str], function: str = "") -> str:
    """Say what to write for the argument `name` of a `function` that takes `known`, if it is a habit."""
    word = name.lower().replace(".", "_")
    if advice := _advice(word, _ADVICE_BY_FUNCTION.get(function, {})):
        return advice
    ours = [spelling for spelling in _listed_under(word, _ARGUMENTS) if spelling in known]
    return f"Write {ours[0]}= instead." if ours else _advice(word, _ARGUMENT_ADVICE)


def _word(value: object) -> str:
    """Return a name without its punctuation. Another library's family goes by the name of its class."""
    text = value if isinstance(value, str) else (value if isinstance(value, type) else type(value)).__name__
    return re.sub(r"copula$|_gen$|[\W_]", "", text.lower())


def value_advice(what: str, value: object, known: Collection[str]) -> str:
    """Say what to write for a `value` that is not among the `known` choices of `what`, if it is a habit."""
    word = _word(value)
    if advice := _advice(word, _VALUE_ADVICE.get(what, {})):
        return advice
    if what not in ("margin", "copula"):
        return ""
    stem = re.sub("(90|180|270)$", "", word) if what == "copula" else word
    ours = [stem] if stem in known else _listed_under(stem, _MARGINS if what == "margin" else _COPULAS)
    if what == "margin" and word == "gaussian":
        ours = ["normal"]
    if not ours:
        return ""
    # statsmodels' families carry a link, and their default is not always ours.
    link = "" if isinstance(value, str) or what == "copula" else " cm.margins.get(name, link=) sets the link."
    return f"Write {ours[0] + word.removeprefix(stem)!r}.{link}"
