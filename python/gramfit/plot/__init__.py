"""Pictures of fits, checks and searches. They need matplotlib: ``pip install 'gramfit[plot]'``.

Each function draws on `ax`, or on a new figure, and returns the Axes.
"""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ImportError("plots need matplotlib; install it with: pip install 'gramfit[plot]'")

from ._fit import fit
from ._many import coefficients
from ._residuals import check, residuals
from ._search import cost, cv, path
from ._subsets import subsets

__all__ = ["check", "coefficients", "cost", "cv", "fit", "path", "residuals", "subsets"]
