"""Peer benchmark: the joint copula-ALD SUQR posterior, sampled by NumPyro's NUTS.

    numpyro_suqr.py DATA.csv "y1 ~ x1 | y2 ~ x2" --q 0.25 --copula clayton [--dense]

Model:  y_ij = x_ij'b_j + e_ij, f(e) = q(1-q)/sigma_j * exp(-rho_q(e)/sigma_j), errors joined by the copula.
Priors: b ~ Normal(0, variance 100), sigma ~ InvGamma(0.1, 0.1), Kendall's tau ~ Uniform(0, 1)
        (Gaussian copula: correlation matrix ~ LKJ(1)).
Prints the minimum bulk ESS and CPU seconds. Runs in float64 on one core; imports are not timed.
"""

import argparse
import os
import time

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtri
from numpyro.infer import MCMC, NUTS, init_to_value

numpyro.enable_x64()
NODES, WEIGHTS = np.polynomial.legendre.leggauss(40)


def load(path, formula):
    """Responses (d, n) and designs (d, k, n). Equations must have equally many terms."""
    table = np.genfromtxt(path, delimiter=",", names=True)
    y, x = [], []
    for equation in formula.split("|"):
        left, right = (s.strip() for s in equation.split("~"))
        terms = [s.strip() for s in right.split("+")]
        y.append(table[left])
        x.append([np.ones(len(table))] + [table[t] for t in terms])
    return np.array(y), np.array(x)


def log_tails(z, q):
    """log F(z) for z < 0 and log(1 - F(z)) for z >= 0: both exact and linear in z."""
    return jnp.where(z < 0, np.log(q) + (1 - q) * z, np.log1p(-q) - q * z)


def log_cdf(z, q):
    tail = log_tails(z, q)
    return jnp.where(z < 0, tail, jnp.log1p(-jnp.exp(tail)))


def clayton(z, q, theta):
    d, n = z.shape
    lu = log_cdf(z, q)
    total = jnp.exp(-theta * lu).sum(0) - d + 1
    return (
        n * jnp.log1p(theta * np.arange(d)).sum()
        - (1 + theta) * lu.sum()
        - (d + 1 / theta) * jnp.log(total).sum()
    )


def gumbel(z, q, theta):
    d, n = z.shape
    lu = log_cdf(z, q)
    lx = jnp.log(-lu)
    lt = jnp.log(jnp.exp(theta * lx).sum(0))
    s = jnp.exp(lt / theta)
    a = jnp.zeros(d + 1).at[0].set(1.0)  # polynomial in the generator's d-th derivative
    for m in range(d):
        a = (m - np.arange(d + 1) / theta) * a + jnp.roll(a, 1) / theta
    poly = sum(a[k] * s**k for k in range(1, d + 1))
    return n * d * jnp.log(theta) + ((theta - 1) * lx - lu).sum() + (jnp.log(poly) - s - d * lt).sum()


def frank(z, q, theta):
    d, n = z.shape
    u = jnp.exp(log_cdf(z, q))
    lp = jnp.log1p(-jnp.exp(-theta))
    lh = (1 - d) * lp + jnp.log(-jnp.expm1(-theta * u)).sum(0)
    euler = np.ones(1)  # Eulerian numbers of order d - 1
    for m in range(2, d):
        euler = np.arange(1, m + 1) * np.r_[euler, 0] + np.arange(m, 0, -1) * np.r_[0, euler]
    poly = sum(c * jnp.exp(k * lh) for k, c in enumerate(euler))
    return (
        n * (d - 1) * (jnp.log(theta) - lp)
        - theta * u.sum()
        + (jnp.log(poly) - d * jnp.log(-jnp.expm1(lh))).sum()
    )


def gaussian(z, q, chol):
    score = jnp.where(z < 0, 1.0, -1.0) * ndtri(jnp.exp(log_tails(z, q)))
    inverse = solve_triangular(chol, jnp.eye(len(z)), lower=True)
    return -z.shape[1] * jnp.log(jnp.diag(chol)).sum() - 0.5 * (
        ((inverse @ score) ** 2).sum() - (score**2).sum()
    )


COPULAS = {f.__name__: f for f in (clayton, gumbel, frank, gaussian)}


def frank_tau(theta):
    t = theta * (NODES + 1) / 2
    return 1 - 4 / theta * (1 - (WEIGHTS * t / jnp.expm1(t)).sum() / 2)


def loglik(b, sigma, dependence, y, x, q, copula):
    z = (y - (b[:, :, None] * x).sum(1)) / sigma[:, None]
    margins = y.shape[1] * jnp.log(q * (1 - q) / sigma).sum() - (z * (q - (z < 0))).sum()
    return margins + COPULAS[copula](z, q, dependence)


def model(y, x, q, copula):
    d, k, _ = x.shape
    b = numpyro.sample("b", dist.Normal(0, 10).expand([d, k]).to_event(2))
    sigma = numpyro.sample("sigma", dist.InverseGamma(0.1, 0.1).expand([d]).to_event(1))
    if copula == "gaussian":
        dependence = numpyro.sample("chol", dist.LKJCholesky(d, 1.0))
    elif copula == "frank":
        dependence = numpyro.sample("theta", dist.ImproperUniform(dist.constraints.positive, (), ()))
        numpyro.factor("uniform_tau", jnp.log(jax.grad(frank_tau)(dependence)))
    else:
        tau = numpyro.sample("tau", dist.Uniform(0, 1))
        dependence = numpyro.deterministic("theta", (2 * tau if copula == "clayton" else 1) / (1 - tau))
    numpyro.factor("loglik", loglik(b, sigma, dependence, y, x, q, copula))


def start(y, x, q):
    """Least squares with the intercept moved to the residuals' q-quantile."""
    b = np.array([np.linalg.lstsq(xj.T, yj, rcond=None)[0] for xj, yj in zip(x, y)])
    b[:, 0] += np.quantile(y - (b[:, :, None] * x).sum(1), q, axis=1)
    e = y - (b[:, :, None] * x).sum(1)
    return {"b": b, "sigma": (e * (q - (e < 0))).mean(1), "tau": 0.3, "theta": 3.0, "chol": jnp.eye(len(y))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("csv")
    parser.add_argument("formula")
    parser.add_argument("--q", type=float, default=0.25)
    parser.add_argument("--copula", choices=COPULAS, default="clayton")
    parser.add_argument("--dense", action="store_true", help="dense mass matrix")
    parser.add_argument("--accept", type=float, default=0.8, help="target acceptance rate")
    parser.add_argument("--warmup", type=int, default=500)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--chains", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    y, x = load(args.csv, args.formula)

    def chain(key):
        kernel = NUTS(
            model,
            dense_mass=args.dense,
            target_accept_prob=args.accept,
            init_strategy=init_to_value(values=start(y, x, args.q)),
        )
        mcmc = MCMC(kernel, num_warmup=args.warmup, num_samples=args.draws, progress_bar=False)
        mcmc.run(key, y, x, args.q, args.copula, extra_fields=("num_steps", "diverging"))
        return mcmc.get_samples(), mcmc.get_extra_fields()

    keys = jax.random.split(jax.random.PRNGKey(args.seed), args.chains)
    t0 = time.process_time()
    compiled = jax.jit(chain).lower(keys[0]).compile()
    t1 = time.process_time()
    runs = [jax.block_until_ready(compiled(key)) for key in keys]
    t2 = time.process_time()

    draws, extra = jax.tree.map(lambda *a: np.stack(a), *runs)
    if args.copula == "gaussian":
        i, j = np.triu_indices(len(y), 1)
        dependence = (draws["chol"] @ draws["chol"].swapaxes(-1, -2))[..., i, j]
    else:
        dependence = draws["theta"][..., None]
    table = np.concatenate([draws["b"].reshape(args.chains, args.draws, -1), draws["sigma"], dependence], -1)
    ess, tail = (
        min(float(az.ess(series, **options)) for series in np.moveaxis(table, -1, 0))
        for options in ({"method": "bulk"}, {"method": "tail", "prob": (0.05, 0.95)})
    )
    print(
        f"min_ess={ess:.0f} compile_s={t1 - t0:.2f} sample_s={t2 - t1:.2f} "
        f"ess_per_s={ess / (t2 - t1):.0f} ess_per_s_with_compile={ess / (t2 - t0):.0f} "
        f"tail_per_s={tail / (t2 - t1):.0f} "
        f"steps_per_draw={extra['num_steps'].mean():.1f} divergences={extra['diverging'].sum()}"
    )


if __name__ == "__main__":
    main()
