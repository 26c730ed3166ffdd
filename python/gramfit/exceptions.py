"""The errors and warnings that gramfit adds to Python's own."""

import functools
import sys
import warnings


class BadValueError(ValueError):
    """A cell that is missing or infinite, a negative weight, or a column too extreme to square.

    Attributes
    ----------
    argument : str
        "X", "y" or "sample_weight".
    row : int or None
        Counted from 0; None where the whole column is at fault.
    column : int
    """

    argument: str
    row: int | None
    column: int


class DivergenceError(ValueError):
    """Gradient descent cannot converge at the given learning rate."""

    largest_stable_rate: float


class NotFittedError(ValueError, AttributeError):
    """A result was asked of a model before it was fitted."""

    def __reduce__(self) -> tuple[object, ...]:
        return not_fitted, self.args


class CollinearityWarning(UserWarning):
    """The data does not determine some coefficients, so they are the solution of least norm."""


class ConvergenceWarning(UserWarning):
    """An iterative solver reached `max_iter` before `tol`."""


@functools.cache
def _also(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": __name__})


def not_fitted(message: str) -> NotFittedError:
    """Return an error that is also scikit-learn's, if the program uses scikit-learn."""
    theirs = sys.modules.get("sklearn.exceptions")
    return (_also(theirs.NotFittedError) if theirs else NotFittedError)(message)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__") == __package__:
        level += 1
    warnings.warn(message, category, stacklevel=level)
