"""`check`: tests of what a linear model assumes.

Each fault is found and then allowed for, so that it does not pass for the next: bad rows are set
aside, curves are fitted, the spread is evened out, and only then is the residuals' shape and order
judged.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import scalars
from .._data.arguments import as_matrix, paired
from .._data.dataset import Dataset, read_dataset
from .._data.design import bind
from .._estimators.formulas import require_plain
from ..exceptions import BadValueError, InputError
from . import columns, curves, order, outliers, shape, spread, transforms
from .absorbed import Absorbed
from .fit import Fit, refit_without_outliers
from .report import Finding, Note, Report, target_name
from .sample import Sample
from .wording import ArrayWording, Wording

__all__ = ["Finding", "Report", "check"]

MOST_COLUMNS = 5000
#: With fewer residual degrees of freedom, the residuals say nothing.
_LEAST_DF = 3
#: Columns with more variance inflation may be powers or logarithms of others.
_DERIVED_INFLATION = 3


def check(
    X: Any, y: Any, sample_weight: Any = None, *, missing: str = "raise", n_jobs: int | None = None
) -> Report:
    """Fit y on X by least squares, with an intercept, and report what is wrong with that model.

    A finding must be both too large for chance and large enough to matter. Its kind is "outlier",
    "nonlinear", "collinear", "heteroscedastic", "nonnormal" or "autocorrelated".

    Call it as ``check(X, y)``, or as ``check(formula, data)``.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features), or a formula
        One column may also be given flat.
    y : array of shape (rows,), or the formula's table
    sample_weight : array of shape (rows,), or with a formula a column's name, optional
        In inverse proportion to each row's variance.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that hold NaN. Rows keep their numbers either way.
    n_jobs : int, optional
        The most threads for the passes over the data; by default every core.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = 2 * x + np.sin(7 * x**2)
    >>> y[12] = 90
    >>> [(finding.kind, finding.rows) for finding in check(x, y).findings]
    [('outlier', [12])]
    """
    threads = scalars.threads(n_jobs)
    if isinstance(X, str):
        formula = bind(X, y, sample_weight)
        require_plain(formula, "check")
        if formula.is_null:
            raise InputError("check needs a term besides the intercept", "add a column after the ~")
        if formula.intercept is False:
            raise InputError(
                "check always fits an intercept", "take the - 1 or 0 out of the formula"
            )
        X, sample_weight = paired(data=y, sample_weight=sample_weight)
        data = read_dataset(X, formula, sample_weight, missing, threads)
    else:
        X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
        data = read_dataset(as_matrix(X), y, sample_weight, missing, threads)
    data, absorbed = Absorbed.split(data)
    schema = data.x.schema
    if data.y.ndim == 2 and data.y.shape[1] != 1:
        raise ValueError(f"y has {data.y.shape[1]} columns; check one target at a time")
    if schema.n_features > MOST_COLUMNS:
        raise InputError(
            f"has {schema.n_features:,} columns, and check takes at most {MOST_COLUMNS:,}",
            "Choose some first, with LassoCV for example",
            subject="X",
            kind="too_many_columns",
        )
    try:
        return _examine(data, absorbed, threads)
    except BadValueError as error:
        schema.name_in(error)
        raise


def _examine(data: Dataset, absorbed: Absorbed | None, threads: int) -> Report:
    schema = data.x.schema
    whole = clean = Fit(data, absorbed, threads)
    findings: list[Finding] = []
    notes: list[Note] = []
    labels, exhibit = [schema.label(j) for j in range(schema.n_features)], None
    if whole.summary.df_resid < _LEAST_DF:
        notes.append(Note("There are too few rows, for so many columns, to judge the residuals."))
    elif binary := shape.two_valued_target(data):
        findings += outliers.influential(whole, notes) + binary
    else:
        clean = refit_without_outliers(whole)
        inflated = np.flatnonzero((clean.vif > _DERIVED_INFLATION) & ~whole.indicators)
        sample = Sample(whole, clean, columns.derived_columns(clean, inflated.tolist()))
        suspected = curves.search(sample, notes)
        uneven = spread.find(sample)
        confirmed = curves.confirmed(sample, suspected)
        bends = transforms.nonlinear(sample, confirmed)
        tails = shape.find(sample, notes)
        if dependent := order.find(sample, confirmed, notes):
            # HC3 takes the rows as independent.
            uneven, tails = _without("robust_errors", uneven), _without("robust_errors", tails)
        findings += outliers.find(whole, clean, sample, bends, notes)
        findings += uneven + dependent + tails
        findings += transforms.skewed_columns(sample, bends, notes)
        if shape.is_mostly_one_value(sample):  # a robust fit would reject all the other rows
            findings = _without("robust_fit", findings)
        if culprits := [label for finding in bends + uneven for label in finding.columns]:
            j = labels.index(culprits[0])
            exhibit = culprits[0], sample.rows, sample.x[:, j] + whole.origins[j]
    overlap = _without_outliers(whole, clean, findings)
    bent = [each for each in findings if each.kind == "nonlinear"]
    curved = {label for each in bent for remedy in each.remedies for label in remedy.columns}
    findings += columns.collinear(overlap, schema, curved, notes)
    notes += columns.unlike_scales(overlap, schema)
    return Report(
        findings=findings,
        columns=list(absorbed.whole.x.schema.feature_names or ()) if absorbed else [*labels],
        target=target_name(schema),
        n_rows=whole.summary.n_rows,
        n_dropped=data.n_dropped,
        vif=whole.all_vif,
        fitted=np.ravel(np.asarray(data.y)) - whole.residuals,
        residuals=whole.residuals,
        studentised_residuals=whole.studentised,
        leverage=whole.leverage,
        cooks_distance=whole.cooks_distance,
        _exhibit=exhibit,
        _notes=notes,
    )._worded(Wording() if schema.formula else ArrayWording())


def _without(action: str, findings: list[Finding]) -> list[Finding]:
    """Withdraw one piece of advice."""
    return [
        replace(finding, remedies=[r for r in finding.remedies if r.action != action])
        for finding in findings
    ]


def _without_outliers(whole: Fit, clean: Fit, findings: list[Finding]) -> Fit:
    """Return the fit by which to judge the columns."""
    remote = [
        row for each in findings if each.kind == "outlier" and each.columns for row in each.rows
    ]
    excluded = np.union1d(clean.excluded, remote)
    if len(excluded) > len(clean.excluded):
        clean = whole.without(excluded.astype(np.intp))
    # The rows that were set aside may have been all that varied a column.
    return clean if clean.summary.df_model >= whole.summary.df_model else whole
