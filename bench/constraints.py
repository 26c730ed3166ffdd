"""Non-negative least squares and group-lasso paths, beside their fastest peers.

Each contender runs at the loosest of its tolerances that reaches the same accuracy, which is found
before it is timed: optimality conditions that hold to `ACCURACY`.
"""

import sys

import numpy as np

from harness import Case, main

ACCURACY = 1e-3
GROUP = 5


def design(n, p, used, mean=0.0):
    """Columns with a correlation of 0.2, and as much noise as signal."""
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.standard_normal((p, n)).T)
    X += 0.5 * rng.standard_normal((n, 1))
    X -= X.mean(axis=0)
    signal = X[:, :used] @ rng.normal(mean, size=used)
    y = signal + signal.std() * rng.standard_normal(n)
    return X, y - y.mean()


def loosest(solve, error, tolerances):
    """Return the call at the first tolerance that is accurate enough."""
    for tol in tolerances:
        if error(solve(tol)) <= ACCURACY:
            return lambda: solve(tol)
    sys.exit("no tolerance reaches the accuracy")


def non_negative(solver, tolerances=(None,)):
    def prepare(X, y):
        def error(coef):
            """The largest t statistic by which the fit could still improve."""
            slope = X.T @ (y - X @ coef)
            slope = np.where(coef > 0, abs(slope), slope)
            return (slope / np.linalg.norm(X, axis=0)).max() / y.std()

        return loosest(lambda tol: solver(X, y, tol), error, tolerances)

    return prepare


def gramfit_nnls(X, y, tol):
    import gramfit as gf

    return gf.LinearRegression(bounds=(0, None), fit_intercept=False).fit(X, y).coef_


def scipy_nnls(X, y, tol):
    from scipy import linalg, optimize

    factor = linalg.cholesky(X.T @ X)
    return optimize.nnls(factor, linalg.solve_triangular(factor, X.T @ y, trans="T"))[0]


def adelie_nnls(X, y, tol):
    import adelie

    p = X.shape[1]
    return adelie.solver.bvls(X, y, np.zeros(p), np.full(p, np.inf), tol=tol).beta


def group_path(solver, tolerances, eps):
    def prepare(X, y):
        n = len(y)
        top = np.linalg.norm((X.T @ y).reshape(-1, GROUP), axis=1).max() / n / np.sqrt(GROUP)
        alphas = np.geomspace(top, eps * top, 100)

        def error(coefs):
            """The worst group's distance from its condition, as a fraction of its penalty."""
            coefs = coefs.toarray() if hasattr(coefs, "toarray") else np.asarray(coefs)
            slopes = (y - coefs @ X.T) @ X / (n * np.sqrt(GROUP) * alphas[:, None])
            slopes, coefs = (each.reshape(100, -1, GROUP) for each in (slopes, coefs))
            norms = np.linalg.norm(coefs, axis=2, keepdims=True)
            left = np.linalg.norm(slopes - coefs / np.where(norms > 0, norms, 1), axis=2)
            return (left - (norms[..., 0] == 0)).max()

        return loosest(lambda tol: solver(X, y, alphas, tol), error, tolerances)

    return prepare


def gramfit_path(X, y, alphas, tol):
    import gramfit as gf

    groups = np.arange(X.shape[1]) // GROUP
    return gf.fit_path(X, y, alphas=alphas, feature_groups=groups, tol=tol).coefs


def adelie_settings(X, alphas, tol):
    starts = np.arange(0, X.shape[1], GROUP)
    fixed = {"early_exit": False, "progress_bar": False}
    return {"groups": starts, "lmda_path": alphas, "tol": tol, **fixed}


def adelie_path(X, y, alphas, tol):
    import adelie

    return adelie.grpnet(X, adelie.glm.gaussian(y), **adelie_settings(X, alphas, tol)).betas


def adelie_gram_path(X, y, alphas, tol):
    import adelie

    gram, cross = np.asfortranarray(X.T @ X / len(y)), X.T @ y / len(y)
    return adelie.gaussian_cov(gram, cross, **adelie_settings(X, alphas, tol)).betas


def skglm_path(X, y, alphas, tol):
    import skglm

    model = skglm.GroupLasso(GROUP, tol=tol, fit_intercept=False, warm_start=True)
    return [model.set_params(alpha=a * np.sqrt(GROUP)).fit(X, y).coef_.copy() for a in alphas]


def celer_path(X, y, alphas, tol):
    import celer

    scaled = alphas * np.sqrt(GROUP)
    return celer.celer_path(X, y, "grouplasso", alphas=scaled, groups=GROUP, tol=tol)[1].T


def decades(first, last):
    return 10.0 ** -np.arange(first, last + 1)


NON_NEGATIVE = {
    "gramfit": non_negative(gramfit_nnls),
    "scipy on the Gram factor": non_negative(scipy_nnls),
    "adelie": non_negative(adelie_nnls, decades(7, 18)),
}
CASES = [
    Case("non-negative, 400,000 × 100", lambda: design(400_000, 100, 100, 0.2), NON_NEGATIVE, 3),
    Case("non-negative, 3,000 × 1,000", lambda: design(3000, 1000, 1000, 0.2), NON_NEGATIVE, 2),
    Case(
        "group-lasso path, 100,000 × 200",
        lambda: design(100_000, 200, 50),
        {
            "gramfit": group_path(gramfit_path, [3e-4, 1e-4], 1e-3),
            "adelie": group_path(adelie_path, decades(11, 18), 1e-3),
            "adelie on the Gram matrix": group_path(adelie_gram_path, decades(11, 18), 1e-3),
        },
        2.5,
    ),
    Case(
        "group-lasso path, 500 × 20,000",
        lambda: design(500, 20_000, 50),
        {
            "gramfit": group_path(gramfit_path, [3e-4, 1e-4], 1e-2),
            "adelie": group_path(adelie_path, decades(9, 18), 1e-2),
            "skglm": group_path(skglm_path, decades(4, 9), 1e-2),
            "celer": group_path(celer_path, decades(4, 12), 1e-2),
        },
        2,
    ),
]

if __name__ == "__main__":
    main(CASES)
