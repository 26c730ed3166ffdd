"""The library's messages speak of Python's arguments. Here they are put in the command's terms."""

import re

_TERMS = {
    "Call summary(X, y)": "In Python, call summary(X, y)",
    "with LassoCV": "with --model lasso",
    "use Ridge": "use --model ridge",
    "Refit with LinearRegression": "Refit with --model ols",
    "a file that model.save wrote": "a file that fit --save wrote",
    "Raise max_iter or tol": "Try another --solver, or --standardize",
    ". Use fewer folds": "; pass --alpha",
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
    pattern = rf"({_QUOTED})|(?<![\w-])(?:{terms})"
    return re.sub(pattern, lambda match: match[1] or _TERMS[match[0]], message)
