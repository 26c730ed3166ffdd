"""The entries of a model file, which docs/saving.md describes."""

from __future__ import annotations

FORMAT = "gramfit-model"
VERSION = 3

#: A file's entries, by the version that added them. In an earlier file, they are read as None.
KEYS = {
    1: ("format", "version", "estimator", "parameters", "columns", "attributes", "moments"),
    2: ("correction", "centred", "domain", "repeats", "summary"),
    3: ("formula", "best_score", "errors", "panel", "robust", "subsets"),
}
#: An earlier file may lack any parameter but these.
FIRST_PARAMETERS = (
    *("fit_intercept", "n_jobs", "missing", "solver", "tol", "max_iter", "learning_rate"),
    *("alpha", "l1_ratio", "standardize", "penalty_factor", "alphas", "eps", "cv", "rule"),
)
BY_NAME = ("bounds", "feature_groups")
NOT_FINITE = ("nan", "inf", "-inf")
PER_TARGET = ("intercept_", "r2_", "adjusted_r2_", "rss_", "tss_")
ALWAYS = (*PER_TARGET, "coef_", "rank_", "n_iter_", "n_rows_", "n_dropped_", "solver_")
OF_SOLVER = {
    "summation": (),
    "cholesky": (),
    "cd": ("dual_gap_",),
    "cg": ("dual_gap_",),
    "gd": ("dual_gap_", "cost_history_"),
}
OF_SEARCH = ("alpha_", "alphas_", "mse_path_", "mse_stderr_", "mse_mean_", "cv_mse_", "l1_ratio_")

#: The result's fields in the entries that only one estimator has.
OF_ESTIMATOR = {
    "robust": ("scale", "n_downweighted"),
    "subsets": ("subsets", "rss_path", "criterion_path", "size", "proved_best"),
}

OBSTACLES = (
    *("none", "collinear", "constant"),
    *("single_row", "single_cluster", "singular", "fragile"),
)
#: In place of moments that the model had.
OMITTED = "omitted"
