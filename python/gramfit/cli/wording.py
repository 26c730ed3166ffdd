"""The library's messages speak of Python's arguments. Here they are put in the command's terms."""

import re
from collections.abc import Callable

_TERMS = {
    "Use summary(X, y, cov='HC3'), or fit": "Use robust errors, in Python, or fit",
    "summary(X, y, cov='HC3')": "summary(X, y, cov='HC3') in Python",
    "Call summary(X, y)": "In Python, call summary(X, y)",
    "Give Ridge, Lasso and ElasticNet standardize=True": "Give a penalised model --standardize",
    "Use RidgeCV or LassoCV": "Use --model ridge or lasso",
    "with LassoCV": "with --model lasso",
    "use Ridge": "use --model ridge",
    "Refit with LinearRegression": "Refit with --model ols",
    "a file that model.save wrote": "a file that fit --save wrote",
    "Raise max_iter or tol": "Try another --solver, or --standardize",
    "use fewer folds": "pass --alpha",
    "cv is 5, but X has": "cross-validation needs 5 rows, but the table has",
    "a sample_weight": "a weight",
    "sample_weight": "--weights",
    "missing='drop'": "--missing drop",
    "l1_ratio is": "--l1-ratio is",
    "alpha is": "--alpha is",
    "solver is": "--solver is",
    "level is": "--level is",
    "Leave it out,": "Name it in --exclude,",
    "of X, column": "of column",
    "of y, column": "of column",
    "X has": "the table has",
    "to X": "as a column",
    "Value error, ": "",
    "intervals and partial_fit need": "intervals need",
    "Save the original model with moments=True, or fit it again": "Fit it again with --moments",
    "moments=True": "--moments",
    "moments=False": "--no-moments",
    "give it a categorical type": "name it in --categorical",
}
#: A user's name or level, which stays as it is.
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""


def in_command_terms(message: str) -> str:
    """Return a message that names options in place of arguments."""
    message = re.sub(r" \(n_samples=\d+\)", "", message)  # for scikit-learn's checks
    terms = "|".join(map(re.escape, sorted(_TERMS, key=len, reverse=True)))
    return _outside_quotes(rf"(?<![\w-])(?:{terms})", lambda match: _TERMS[match[0]], message)


def renumbered(message: str, noun: str, number: Callable[[int], int]) -> str:
    """Return a message in which rows, counted from 0, are named as their file has them."""

    def rename(match: re.Match[str]) -> str:
        numbers = re.sub(r"\d+", lambda row: str(number(int(row[0]))), match["rows"])
        return f"{noun.title() if match[0][0] == 'R' else noun}{match['plural']} {numbers}"

    rows = r"\d+(?:, \d+)*(?: and \d+\b(?![\d,]* more))?"
    message = _outside_quotes(rf"\b[Rr]ow(?P<plural>s?) (?P<rows>{rows})", rename, message)
    return message.replace(" (counting from 0)", "")


def _outside_quotes(pattern: str, replace: Callable[[re.Match[str]], str], text: str) -> str:
    return re.sub(f"({_QUOTED})|{pattern}", lambda match: match[1] or replace(match), text)
