"""The errors and warnings that gramfit adds to Python's own."""

import functools
import sys
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

MISSING = "a missing value"
MASKED = "a masked value"

E = TypeVar("E", bound=Exception)


class Diagnostic(Exception):
    """An error or a warning as data, which each interface puts in its own words.

    Attributes
    ----------
    kind : str
        Names the case, if its remedy depends on the interface; otherwise empty.
    subject : str
        The argument at fault, such as "alpha", or empty.
    problem, remedy : str
        What is wrong with the subject, and what a Python programmer can do about it.
    part : str
        The chunk or block of the data that caused it, or empty.
    """

    kind = subject = part = ""

    def __init__(self, problem: str = "", remedy: str = "", **facts: Any) -> None:
        self.problem, self.remedy = problem, remedy
        self.amend(**facts)

    def amend(self, **facts: Any) -> None:
        """Change some attributes, and the message with them."""
        vars(self).update(facts)
        self.args = (self.worded(self.subject, self.remedy),)

    def worded(self, subject: str, remedy: str) -> str:
        """Return the message, given an interface's name for the subject and its remedy."""
        separator = ". " if remedy[:1].isupper() else "; "
        message = separator.join(filter(None, (self._statement(subject), remedy)))
        return f"{message} (in {self.part}, counting from 0)" if self.part else message

    def _statement(self, subject: str) -> str:
        return f"{subject} {self.problem}" if subject else self.problem


class InputError(Diagnostic, ValueError):
    """Data or parameters that cannot be used."""


class TooLargeError(Diagnostic, MemoryError):
    """The problem needs more memory than the process may use."""


class BadValueError(InputError):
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

    row: int | None
    column: int
    name: str | None = None
    #: Whether the argument is a single column, which the message then need not number.
    flat = False

    @property
    def argument(self) -> str:
        return self.subject

    def _statement(self, subject: str) -> str:
        if not self.subject:
            return self.problem
        column = f", column {self.column if self.name is None else self.name!r}"
        if self.row is None:
            return f"the values of {subject}{column} are {self.problem}"
        return f"{subject} contains {self.problem} at row {self.row}{'' if self.flat else column}"


class DivergenceError(InputError):
    """Gradient descent cannot converge at the given learning rate."""

    largest_stable_rate: float


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model before it was fitted."""

    def __reduce__(self) -> tuple[object, ...]:
        return not_fitted, self.args


class CollinearityWarning(Diagnostic, UserWarning):
    """The data does not determine some coefficients, or the predictions for some rows."""


class UnseenLevelWarning(UserWarning):
    """Some rows have a level of a category that the fit did not see."""


class ConvergenceWarning(Diagnostic, UserWarning):
    """An iterative solver reached `max_iter` before `tol`."""

    def __reduce__(self) -> tuple[object, ...]:
        return unconverged, self.args, vars(self)


class MomentsOmittedWarning(Diagnostic, UserWarning):
    """`save` left the cross-products out of a file.

    Attributes
    ----------
    reason : str
        Why, such as "those of 3,000 columns would make a large file".
    """

    reason: str


class DisclosureWarning(Diagnostic, UserWarning):
    """`save` wrote fixed effects that tell something of single rows."""


def bad_cell(
    argument: str,
    what: str,
    place: Sequence[int],
    name: str | None = None,
    advice: str = "Replace it with a number or drop the row",
) -> BadValueError:
    """Return the error for a cell at (row,) or (row, column)."""
    row, column = (*map(int, place), 0, 0)[:2]
    flat = len(place) < 2
    return BadValueError(
        what, advice, subject=argument, row=row, column=column, name=name, flat=flat
    )


def locate(error: ValueError, part: str, first_row: int | None) -> None:
    """Note which chunk or block caused an error, and renumber its row within all the data."""
    if isinstance(error, BadValueError) and error.row is not None and first_row is not None:
        error.amend(part=f"row {error.row} of {part}", row=first_row + error.row)
    elif isinstance(error, Diagnostic):
        error.amend(part=part)
    else:
        error.args = (f"{error} (in {part}, counting from 0)",)


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    return type(ours.__name__, (ours, theirs), {"__module__": __name__})


def _also_scikit_learns(ours: type[E]) -> type[E]:
    """Return a class that is also scikit-learn's of that name, if the program uses scikit-learn."""
    module = sys.modules.get("sklearn.exceptions")
    base: type = ours
    return _joined(base, getattr(module, ours.__name__)) if module else ours


def not_fitted(message: str) -> NotFittedError:
    """Return an error that a handler of scikit-learn's catches too."""
    return _also_scikit_learns(NotFittedError)(message)


def unconverged(problem: str = "", remedy: str = "", **facts: Any) -> ConvergenceWarning:
    """Return a warning that obeys a filter for scikit-learn's too."""
    return _also_scikit_learns(ConvergenceWarning)(problem, remedy, **facts)


def warn(message: str | Warning, category: type[Warning] | None = None) -> None:
    """Warn at the first caller outside this package."""
    level = 1
    while sys._getframe(level - 1).f_globals.get("__name__", "").startswith(f"{__package__}."):
        level += 1
    warnings.warn(message, category, stacklevel=level)
