"""The errors and warnings that gramfit adds to Python's own."""

import functools
import sys
import warnings
from collections.abc import Sequence

MISSING = "a missing value"


class BadValueError(ValueError):
    """A cell that is missing or infinite, a negative weight, or a column too extreme to square.

    Attributes
    ----------
    argument : str
        "X", "y" or "sample_weight".
    row : int or None
        Counted from 0; None where the whole column is at fault.
    column : int
        Counted from 0, among the columns that the model takes.
    name : str or None
        The column's name, if it has one.
    problem : str
        What the cell holds, such as "NaN" or "the unseen level 'x'".
    """

    argument: str
    row: int | None
    column: int
    name: str | None = None

    @property
    def problem(self) -> str:
        return str(self).partition(" contains ")[2].partition(self._at_row)[0] or str(self)

    @property
    def _at_row(self) -> str:
        return f" at row {self.row}"

    def _reword(self, old: str, new: str) -> None:
        self.args = (str(self).replace(old, new, 1),)

    def _move_to(self, row: int) -> None:
        """Renumber the row, where the core saw only a part of the data."""
        self._reword(self._at_row, f" at row {row}")
        self.row = row


class DivergenceError(ValueError):
    """Gradient descent cannot converge at the given learning rate."""

    largest_stable_rate: float


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model before it was fitted."""

    def __reduce__(self) -> tuple[object, ...]:
        return not_fitted, self.args


class CollinearityWarning(UserWarning):
    """The data does not determine some coefficients, or the predictions for some rows."""


class UnseenLevelWarning(UserWarning):
    """Some rows have a level of a category that the fit did not see."""


class ConvergenceWarning(UserWarning):
    """An iterative solver reached `max_iter` before `tol`."""


class MomentsOmittedWarning(UserWarning):
    """`save` left the cross-products out of a file.

    Attributes
    ----------
    reason : str
        Why, such as "those of 3,000 columns would make a large file".
    """

    reason: str


def bad_cell(
    argument: str,
    what: str,
    place: Sequence[int],
    name: str | None = None,
    advice: str = "Replace it with a number or drop the row",
) -> BadValueError:
    """Return the error for a cell at (row,) or (row, column)."""
    row, column = (*map(int, place), 0, 0)[:2]
    where = f", column {column if name is None else name!r}" if len(place) > 1 else ""
    error = BadValueError(f"{argument} contains {what} at row {row}{where}. {advice}")
    error.argument, error.row, error.column, error.name = argument, row, column, name
    return error


def suggest_dropping(error: BaseException) -> None:
    """Add the way out that an estimator offers, if the error is about a gap."""
    if isinstance(error, BadValueError) and error.problem in ("NaN", MISSING, "a masked value"):
        error._reword("drop the row", "drop the row, as missing='drop' does")


def saved_without_moments(owner: str, wanted: str) -> ValueError:
    """Return the error for what a loaded model cannot do for want of its cross-products."""
    return ValueError(
        f"this {owner} was saved without the cross-products that {wanted} needs. Save the "
        "original model with moments=True, or fit it again"
    )


@functools.cache
def _also(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": __name__})


def not_fitted(message: str) -> NotFittedError:
    """Return an error that is also scikit-learn's, if the program uses scikit-learn."""
    theirs = sys.modules.get("sklearn.exceptions")
    return (_also(theirs.NotFittedError) if theirs else NotFittedError)(message)


def warn(message: str | Warning, category: type[Warning] | None = None) -> None:
    """Warn at the first caller outside this package."""
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__") == __package__:
        level += 1
    warnings.warn(message, category, stacklevel=level)
