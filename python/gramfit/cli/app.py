"""The commands and their options."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option, Typer, TyperException

if TYPE_CHECKING:
    from .reading.columns import Rules
    from .reading.request import Regression

app = Typer(
    help="Fit, apply and check linear models on CSV and Parquet files.",
    epilog="gramfit --version prints the version, and --cmake-dir the C++ package's folder.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_FORMATS = "CSV, TSV, gzip or Parquet; - is standard input."
_LIST = "Repeat it, or put commas between names."

File = Annotated[str, Argument(metavar="FILE", help=_FORMATS)]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")]
Formula = Annotated[
    str | None,
    Option(metavar="TEXT", help="In place of --target and --features: 'log(y) ~ a*g + b^2'."),
]
Features = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help=f"Use only these columns. {_LIST}")
]
Exclude = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave out these columns.")]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help="Take these for categories, even if numeric.")
]
GapAsLevel = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="In these categories, a missing value is the level NA."),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="The column of the rows' weights.")]
Missing = Annotated[
    Literal["raise", "drop"], Option(help="Stop at a row with a missing value, or leave it out.")
]
Markers = Annotated[
    list[str] | None,
    Option("--na", metavar="TEXT", help="What marks a missing value, in place of NA, ? and so on."),
]
Separator = Annotated[
    str | None, Option(metavar="CHARACTER", help="Between cells; found if not given.")
]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark; found if not given.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Of text that is not UTF-8.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="By default, every core.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def fit(
    files: Annotated[list[str], Argument(metavar="FILE", help=_FORMATS)],
    target: Target = None,
    formula: Formula = None,
    features: Features = None,
    exclude: Exclude = None,
    categorical: Categorical = None,
    gap_as_level: GapAsLevel = None,
    weights: Weights = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Fit each group of these, and write a row of CSV for it."),
    ] = None,
    model: Annotated[
        Literal["ols", "ridge", "lasso", "elasticnet", "huber", "bisquare", "subset"],
        Option(help="Least squares, a penalty, a robust loss, or the best subset of the columns."),
    ] = "ols",
    threshold: Annotated[
        float | None, Option(metavar="X", help="Of a robust loss; by default 1.345 or 4.685.")
    ] = None,
    max_features: Annotated[
        int | None, Option(min=1, metavar="N", help="The most coefficients in a subset.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="For a subset: auto, exact, forward or backward.")
    ] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="For a subset: bic, aic, adjusted_r2 or cv.")
    ] = None,
    alpha: Annotated[
        float | None, Option(metavar="X", help="The penalty's size; cross-validated if not given.")
    ] = None,
    folds: Annotated[
        int | None,
        Option(
            min=2, metavar="N", help="Of cross-validation; by default 5, or each row for ridge."
        ),
    ] = None,
    l1_ratio: Annotated[
        float | None, Option(metavar="X", help="The elastic net's share of lasso; by default 0.5.")
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Penalise columns of unit variance.")
    ] = False,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]LOW:HIGH", help="Limit coefficients; an end may be left out."),
    ] = None,
    group_columns: Annotated[
        bool,
        Option("--group-columns", help="Have the lasso keep or drop a category or term whole."),
    ] = False,
    no_intercept: Annotated[bool, Option("--no-intercept", help="Fit through the origin.")] = False,
    solver: Annotated[
        str, Option(metavar="NAME", help="auto, summation, cholesky, cd, gd or cg.")
    ] = "auto",
    cov: Annotated[
        str | None,
        Option(metavar="NAME", help="Of the errors: classical, HC0 to HC3, cluster, HAC or DK."),
    ] = None,
    cluster: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Up to three to cluster by; for HAC, a panel's units."),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="For HAC and DK; by default, the rows' order.")
    ] = None,
    lags: Annotated[
        int | None, Option(min=0, metavar="N", help="For HAC and DK; by default, by a rule.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL.json", help="Save the model, for predict.")
    ] = None,
    moments: Annotated[
        bool | None,
        Option(
            "--moments/--no-moments",
            help="Whether --save keeps the cross-products, which intervals need. By default it "
            "does, unless they would reveal a row or be large.",
        ),
    ] = None,
    effects: Annotated[
        bool | None,
        Option(
            "--effects/--no-effects",
            help="Whether --save keeps the fixed effects and their ids, which predict needs. By "
            "default it does, with a warning if they would reveal a row.",
        ),
    ] = None,
    json: Json = False,
    missing: Missing = "raise",
    na: Markers = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Fit a model, and print its summary."""
    from .._data.groups import crossed_names
    from . import fitting

    parts = {"moments": moments, "effects": effects}
    chosen = {name: value for name, value in parts.items() if value is not None}
    if chosen and save is None:
        raise BadParameter("it needs --save", param_hint=f"--{next(iter(chosen))}")
    own = {"threshold": threshold, "max_features": max_features, "method": method}
    estimator = fitting.estimator(
        model, alpha, folds, l1_ratio, standardize, solver, **own, criterion=criterion
    )
    estimator.set_params(fit_intercept=not no_intercept, missing=missing, n_jobs=threads)
    fitting.constrain(estimator, bounds or (), group_columns)
    groups, keys = ([n.strip() for each in o or () for n in each.split(",")] for o in (cluster, by))
    if keys and (save or groups or cov not in (None, "classical")):
        raise BadParameter("it cannot go with --save, --cov or --cluster", param_hint="--by")
    errors = fitting.covariance(model, cov, groups, time, lags)
    ids = [*keys, *(name for each in groups for name in crossed_names(each)), *filter(None, [time])]
    request = _request(target, formula, features, exclude, categorical, gap_as_level, weights, ids)
    rules = _rules(missing, na, separator, decimal, encoding)
    if keys:
        from . import grouping

        grouping.run(estimator, formula, files, request, rules, json)
        return
    job = fitting.Job(estimator, model, formula, errors)
    fitting.run(job, files, request, rules, save, chosen, json)


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL.json", help="From fit --save.")],
    file: File,
    output: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write here, not to standard output.")
    ] = None,
    interval: Annotated[
        Literal["prediction", "confidence"] | None,
        Option(help="Add limits for a new observation, or for the mean of many."),
    ] = None,
    level: Annotated[
        float | None, Option(metavar="X", help="Of the interval; by default 0.95.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help=f"Copy these columns to the output, such as an id. {_LIST}"),
    ] = None,
    gap_as_level: GapAsLevel = None,
    missing: Annotated[
        Literal["raise", "drop"],
        Option(help="Stop at a row with a missing value, or leave its prediction empty."),
    ] = "raise",
    na: Markers = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Write a prediction for each row, as CSV."""
    from . import predicting

    if level is not None and interval is None:
        raise BadParameter("it needs --interval", param_hint="--level")
    limits = interval and predicting.Interval(interval, 0.95 if level is None else level)
    rules = _rules(missing, na, separator, decimal, encoding)
    predicting.run(model, file, keep or (), gap_as_level or (), rules, threads, limits, output)


@app.command()
def check(
    file: File,
    target: Target = None,
    formula: Formula = None,
    features: Features = None,
    exclude: Exclude = None,
    categorical: Categorical = None,
    gap_as_level: GapAsLevel = None,
    weights: Weights = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the residuals, as PNG, SVG or PDF.")
    ] = None,
    json: Json = False,
    missing: Missing = "raise",
    na: Markers = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Report what is wrong with a linear model of the data."""
    from . import checking

    request = _request(target, formula, features, exclude, categorical, gap_as_level, weights)
    rules = _rules(missing, na, separator, decimal, encoding)
    checking.run(
        file, formula, dataclasses.replace(request, wants_lines=True), rules, threads, plot, json
    )


def _request(
    target: str | None,
    formula: str | None,
    features: list[str] | None,
    exclude: list[str] | None,
    categorical: list[str] | None,
    gap_as_level: list[str] | None,
    weights: str | None,
    ids: Sequence[str] = (),
) -> "Regression":
    from .reading.request import Regression

    if formula is None and target is None:
        raise TyperException("Missing option '--target' or '--formula'.")
    if formula is not None and (target is not None or features):
        raise BadParameter("it takes the place of --target and --features", param_hint="--formula")
    columns = (features or (), exclude or (), categorical or (), gap_as_level or ())
    request = Regression(target or "", *columns, weights, ids=ids)
    if formula is None:
        return request
    from .formulas import request_for

    return request_for(formula, request)


def _rules(
    missing: str,
    markers: list[str] | None,
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
) -> "Rules":
    from .reading.columns import Rules
    from .reading.notation import Gaps

    separator = "\t" if separator in ("\\t", "tab") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise BadParameter("give one character, or tab", param_hint="--separator")
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise BadParameter("try utf-8, cp1252 or utf-16", param_hint="--encoding") from None
    return Rules(missing == "drop", Gaps.of(markers or ()), separator, decimal, encoding)
