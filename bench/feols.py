"""The econometric peers' `feols`, as calls to time. fixest needs Rscript on the path."""

import importlib
from functools import partial

from r_peers import HAS_R, in_r


def in_python(library, formula, options, frame):
    feols = importlib.import_module(library).feols
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return lambda: feols(formula, frame, **lean, **options).se()


def fixest(formula, vcov, frame):
    setup = f"""
        library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE); options(warn = -1)
        d <- as.data.frame(cells); rm(cells)
        names(d) <- c({", ".join(map(repr, frame.columns))})
        for (id in c({", ".join(map(repr, frame.select_dtypes("integer").columns))}))
          d[[id]] <- as.integer(d[[id]])"""
    return in_r(
        frame.to_numpy(float), setup, f"se(feols({formula}, d, vcov = {vcov}, lean = TRUE))"
    )


def peers(formula, options, vcov):
    """Contenders for a case whose data is one frame. `options` is for Python, and `vcov` for R."""
    found = {name: partial(in_python, name, formula, options) for name in ("fereg", "pyfixest")}
    return found | ({"fixest": partial(fixest, formula, vcov)} if HAS_R else {})
