"""Remedies as data, and Python's words for them and for rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from .._output.layout import listed, numbered

Action = Literal[
    "verify_rows",
    "mend_patterns",
    "mend_curves",
    "gather_rows",
    "review_residuals",
    "merge_levels",
    "add_terms",
    "add_squares",
    "add_products",
    "add_slopes",
    "add_spline",
    "make_category",
    "combine_categories",
    "find_column",
    "replace_column",
    "replace_target",
    "try_target",
    "robust_errors",
    "robust_fit",
    "clustered_errors",
    "cluster_by",
    "weights",
    "difference",
    "drop",
    "drop_category",
    "ridge",
    "select",
    "standardize",
]


class Remedy(NamedTuple):
    """Something to do, with the columns and the term that it concerns."""

    action: Action
    columns: Sequence[str | int] = ()
    term: str | None = None


class Wording:
    """How Python speaks of rows and remedies. Another interface overrides what differs."""

    #: Each names only what gramfit can do. An interface that cannot do it leaves it empty.
    phrases: ClassVar[Mapping[Action, str]] = {
        "verify_rows": "Look for a wrong value. Correct it, or compare the fit with and without "
        "each such row.",
        "mend_patterns": "If the values are right, mend the patterns below and check again.",
        "mend_curves": "Mend the curves above, and check again before you drop any.",
        "gather_rows": "Make sure of the values, and gather more rows in that range.",
        "review_residuals": "Look at the rows with the largest residuals, for what they share.",
        "merge_levels": "Merge each such level into another.",
        "add_terms": "Add {term} to the formula.",
        "add_squares": "Try adding squares and products to the formula: {term}.",
        "add_products": "Try adding products to the formula: {term}.",
        "add_slopes": "If those differences matter, add {term} to the formula.",
        "add_spline": "In the formula, put the spline {term} in place of {name}.",
        "make_category": "In the formula, put {term} in place of {name}, to fit each value on "
        "its own.",
        "combine_categories": "Replace {columns} by one category, with a level for each "
        "combination.",
        "find_column": "Look for a missing column.",
        "replace_column": "Try {term} in its place.",
        "replace_target": "Fit {term} in place of {name}.",
        "try_target": "Fitting {term} may cure it.",
        "robust_errors": "Take standard errors from cov='HC3'.",
        "robust_fit": "RobustRegression limits the pull of such rows.",
        "clustered_errors": "For a series, take standard errors from cov='HAC'. For a panel, use "
        "cov='cluster', with its units as the groups.",
        "cluster_by": "Take standard errors from cov='cluster', with {columns} as the groups.",
        "weights": "If you know each row's variance, fit with one over it as the weights.",
        "difference": "For a series, try fitting the changes from row to row, or adding the "
        "previous row's target as a column.",
        "drop": "Drop {columns}.",
        "drop_category": "If you need that effect, fit without {columns}.",
        "ridge": "Or keep them all, and use Ridge.",
        "select": "Use RidgeCV or LassoCV, or choose fewer columns, as BestSubset does.",
        "standardize": "Give Ridge, Lasso and ElasticNet standardize=True.",
    }

    def row(self, row: int) -> str:
        """Return a short label for a position in X."""
        return f"row {row}"

    def rows(self, rows: Sequence[int]) -> str:
        """Return some positions in X, as the subject of a sentence."""
        return f"{numbered(rows)} (counting from 0)"

    def problem(self, statement: str, rows: Sequence[int], of_rows: str) -> str:
        """Return a statement, and then a sentence about any rows."""
        if not rows:
            return statement
        return f"{statement} {self.rows(rows).capitalize()} {of_rows}".lstrip()

    def advice(self, remedies: Iterable[Remedy]) -> str:
        """Return a sentence for each remedy that this interface offers."""
        sentences = (
            self.phrases[action].format(columns=quoted(columns), name=listed(columns), term=term)
            for action, columns, term in remedies
        )
        return " ".join(filter(None, sentences))


def quoted(columns: Sequence[str | int]) -> str:
    """Return "column 'a'" or "columns 0 and 3"."""
    return f"column{'s' * (len(columns) > 1)} {listed([repr(label) for label in columns])}"


class ArrayWording(Wording):
    """For a check of X and y, whose user has no formula yet."""

    phrases: ClassVar[Mapping[Action, str]] = {
        action: phrase.replace("the formula", "a formula for gramfit.ols")
        for action, phrase in Wording.phrases.items()
    }
