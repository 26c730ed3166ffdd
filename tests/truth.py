"""Small cases, and answers worked out independently of gramfit."""

from fractions import Fraction

import mpmath
import numpy as np

A = np.array([1.0, 2, 3, 4, 5, 6])
B = np.array([2.0, -1, 0, 3, 1, -2])
Y = np.array([1.0, 3, 2, 5, 4, 9])

NIST = [
    "norris",
    "pontius",
    "noint1",
    "noint2",
    "longley",
    "filip",
    *(f"wampler{i}" for i in range(1, 6)),
]


def columns(*each):
    return np.column_stack(each)


def nist_problem(reference, name):
    """X with each power correctly rounded, y, and the certified values."""
    certified = reference.json("nist/certified.json")[name]
    rows = [line.split(",") for line in reference.path(f"nist/{name}.csv").read_text().split()[1:]]
    y = np.array([float(row[0]) for row in rows])
    if name == "longley":
        return np.array([row[1:] for row in rows], dtype=float), y, certified
    powers = range(1, certified["degree"] + 1)
    return np.array([[float(Fraction(row[1]) ** k) for k in powers] for row in rows]), y, certified


def digits(actual, expected):
    """The fewest correct significant digits in any entry."""
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    return -np.log10(max(np.max(np.abs(actual - expected) / np.abs(expected)), 1e-17))


def _integers(values):
    """Doubles as exact whole multiples of one power of two."""
    fractions = [Fraction(float(v)) for v in np.ravel(values)]
    scale = max(f.denominator for f in fractions)
    return np.array([int(f * scale) for f in fractions], object).reshape(np.shape(values)), scale


def exact_fit(X, y, weights=None, ridge=0.0, intercept=True):
    """(intercept, coefficients, RSS) from exact cross-products and a solve to 150 digits."""
    n, p = X.shape
    table, scale = _integers(np.column_stack([X, np.ones(n), y] if intercept else [X, y]))
    w, w_scale = _integers(np.ones(n) if weights is None else weights)
    with mpmath.workdps(150):
        products = mpmath.matrix(((table.T * w) @ table).tolist()) / (scale**2 * w_scale)
        m = products.rows - 1
        gram, cross = products[:m, :m], products[:m, m]
        penalty = mpmath.diag([*map(float, np.broadcast_to(ridge, p)), 0][:m])
        b = mpmath.lu_solve(gram + penalty, cross)
        rss = float(products[m, m] - 2 * (b.T * cross)[0] + (b.T * gram * b)[0])
        return float(b[p]) if intercept else 0.0, np.array([float(v) for v in b[:p]]), rss


def exact_shortest(X, y):
    """The shortest coefficients that fit wide data exactly, with an intercept."""
    with mpmath.workdps(150):
        rows = mpmath.matrix(X.tolist())
        steps = mpmath.matrix([(rows[i, :] - rows[0, :]).tolist()[0] for i in range(1, len(y))])
        rises = mpmath.matrix([mpmath.mpf(v) - mpmath.mpf(y[0]) for v in y[1:]])
        return np.array([float(v) for v in steps.T * mpmath.lu_solve(steps * steps.T, rises)])


def conditioned(rng, n, p, condition):
    """A matrix with singular values spread evenly over this ratio."""
    k = min(n, p)
    left = np.linalg.qr(rng.normal(size=(n, k)))[0]
    right = np.linalg.qr(rng.normal(size=(p, k)))[0]
    return (left * np.geomspace(1, 1 / condition, k)) @ right.T


def regression(rng, n, p, noise=1.0):
    X = rng.normal(size=(n, p))
    return X, X @ rng.normal(size=p) + 3 + noise * rng.normal(size=n)


def lstsq(X, y, weights=None):
    """(intercept, coefficients) by numpy's SVD, for well-conditioned data."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    w = np.ones(len(y)) if weights is None else weights
    x_mean, y_mean = np.average(X, axis=0, weights=w), np.average(y, axis=0, weights=w)
    root = np.sqrt(w)
    coef = np.linalg.lstsq((X - x_mean) * root[:, None], ((y - y_mean).T * root).T, rcond=1e-11)[0]
    return y_mean - x_mean @ coef, coef.T


def dense(X):
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def centred(values, weights, intercept=True):
    """In long double, and twice, so that a large mean leaves nothing behind."""
    values = dense(values).astype(np.longdouble)
    for _ in range(2 if intercept else 0):
        values = values - weights @ values / weights.sum()
    return values


def largest_alpha(X, y):
    w = np.ones(len(y))
    return float(np.abs(centred(y, w) @ centred(X, w)).max() / len(y))


def kkt_error(X, y, coef, alpha, weights=None, **model):
    """The worst breach of the elastic net's optimality conditions, as a share of alpha."""
    w = np.ones(len(y)) if weights is None else weights
    w = w.astype(np.longdouble) / w.sum()
    Z, t = (centred(values, w, model.get("fit_intercept", True)) for values in (X, y))
    scale = np.sqrt(w @ centred(X, w) ** 2) if model.get("standardize") else 1
    scale = np.where(scale > 0, scale, 1)
    factor = model.get("penalty_factor")
    strength = alpha * (np.ones(len(coef)) if factor is None else factor)
    ratio = model.get("l1_ratio", 1)
    slope = (w * (t - Z @ coef)) @ Z / scale - strength * (1 - ratio) * coef * scale
    pressure = slope if model.get("positive") else np.abs(slope)
    breach = np.where(
        coef == 0, pressure - strength * ratio, np.abs(slope - strength * ratio * np.sign(coef))
    )
    return float(breach.max() / alpha)


def lasso_problem(rng, kind):
    """Kinds of data that between them reach every view and every move of the solver."""
    from scipy import sparse

    n, p = {"tall": (400, 30), "long": (3000, 600), "wide": (60, 700), "sparse": (500, 900)}[
        kind.split()[0]
    ]
    X = rng.normal(size=(n, p))
    if "sparse" in kind:
        X *= rng.random((n, p)) < 0.02
    if "correlated" in kind:
        for j in range(1, p):
            X[:, j] = 0.999 * X[:, j - 1] + np.sqrt(1 - 0.999**2) * X[:, j]
    if "duplicated" in kind:
        X[:, 1::3] = X[:, : p - 1 : 3]
        X[:, 2] = -X[:, 0]
    y = X[:, :20] @ rng.normal(size=20) + 5 + rng.normal(size=n)
    if "scaled" in kind:
        X *= 10 ** rng.uniform(-4, 4, p)
    if "offset" in kind:
        X[:, 3] += 1e9
    return sparse.csr_array(X) if "sparse" in kind else X, y
