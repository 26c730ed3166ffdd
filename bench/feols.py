"""The econometric peers' `feols`, as calls to time. fixest needs Rscript on the path."""

import importlib
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path


def in_python(library, formula, options, frame):
    feols = importlib.import_module(library).feols
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return lambda: feols(formula, frame, **lean, **options).se()


def in_r(formula, vcov, frame):
    """One R process holds the numeric frame, and fits it whenever it reads a line."""
    whole = ", ".join(map(repr, frame.select_dtypes("integer").columns))
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells"), Path(folder, "fit.R")
        frame.to_numpy(float).T.tofile(cells)
        script.write_text(f"""
            library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE); options(warn = -1)
            cells <- readBin("{cells.as_posix()}", "double", {frame.size})
            d <- as.data.frame(matrix(cells, {len(frame)})); rm(cells)
            names(d) <- c({", ".join(map(repr, frame.columns))})
            for (id in c({whole})) d[[id]] <- as.integer(d[[id]])
            input <- file("stdin", "r")
            repeat {{
              cat("ready\\n"); flush(stdout())
              if (!length(readLines(input, 1))) break
              se(feols({formula}, d, vcov = {vcov}, lean = TRUE))
            }}""")
        r = subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        r.stdout.readline()

    def call():
        r.stdin.write(b"\n")
        r.stdin.flush()
        assert r.stdout.readline() == b"ready\n"

    return call


def peers(formula, options, vcov):
    """Contenders for a case whose data is one frame. `options` is for Python, and `vcov` for R."""
    found = {name: partial(in_python, name, formula, options) for name in ("fereg", "pyfixest")}
    return found | ({"fixest": partial(in_r, formula, vcov)} if shutil.which("Rscript") else {})
