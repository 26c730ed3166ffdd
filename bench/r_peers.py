"""Peers in R, as calls to time. They need Rscript on the path."""

import shutil
import subprocess
import tempfile
from pathlib import Path

HAS_R = bool(shutil.which("Rscript"))


def in_r(matrix, setup, call):
    """One R process holds the matrix as `cells`, and makes the call whenever it reads a line."""
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells"), Path(folder, "fit.R")
        matrix.T.tofile(cells)
        script.write_text(f"""
            cells <- matrix(readBin("{cells.as_posix()}", "double", {matrix.size}), {len(matrix)})
            {setup}
            input <- file("stdin", "r")
            repeat {{
              cat("ready\\n"); flush(stdout())
              if (!length(readLines(input, 1))) break
              fit <- {call}
            }}""")
        r = subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        r.stdout.readline()

    def run():
        r.stdin.write(b"\n")
        r.stdin.flush()
        assert r.stdout.readline() == b"ready\n"

    return run
