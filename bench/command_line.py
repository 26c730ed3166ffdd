"""The command beside scripts that do its job. Run as: python bench/command_line.py FOLDER [WORD...]

Times are of whole processes, imports included, on files in the page cache. The files are made in
FOLDER if they are absent: 1.6 GB of them, and 16 GB more for the cases "ten times".
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from harness import show

ROWS, FEATURES = 5_200_000, 20

PANDAS = """
import sys, pandas
from sklearn.linear_model import {model}
X = pandas.{read}
y = X.pop("y")
print({model}({options}).fit(X, y).coef_)
"""
POLARS = """
import sys, numpy, polars
A = polars.{read}.with_columns(one=1.0).select(polars.exclude("y"), "y").to_numpy()
G = A.T @ A
print(numpy.linalg.solve(G[:-1, :-1], G[:-1, -1]))
"""


def write(path):
    """The same rows in either format, ten times over if the name starts with 10."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    X = rng.standard_normal((FEATURES, ROWS))
    y = np.linspace(-1, 1, FEATURES) @ X + rng.standard_normal(ROWS)
    table = pa.table(list(np.vstack([X, y]).round(6)), [*(f"x{j}" for j in range(FEATURES)), "y"])
    copies = 10 if path.name.startswith("10") else 1
    with path.open("wb") as file:
        if path.suffix == ".parquet":
            with parquet.ParquetWriter(file, table.schema) as writer:
                for _ in range(copies):
                    writer.write_table(table)
        else:
            csv.write_csv(table.slice(0, 0), file)
            body = pa.BufferOutputStream()
            csv.write_csv(table, body, csv.WriteOptions(include_header=False))
            file.writelines([body.getvalue()] * copies)


def made(folder, name):
    path = folder / name
    if not path.exists():
        # A child starts with its parent's peak memory, so this process must stay small.
        draft = path.with_stem(path.stem + "-draft")
        subprocess.run([sys.executable, __file__, "--write", draft], check=True)
        shutil.move(draft, path)
    return path


def run_once(arguments, piped):
    """The seconds that a Python process takes, and its peak memory in MB."""
    # Either setting would slow a program as an ordinary installation does not.
    slowing = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(slowing)}
    command = [sys.executable, *arguments]
    with open(piped or os.devnull) as source:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=source, stdout=subprocess.DEVNULL, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 976.6
    )


def measure(arguments, piped=None):
    """The least time of three runs or more, unless one is long, and the most memory."""
    runs = [run_once(arguments, piped)]
    while runs[0][0] < 15 and (len(runs) < 3 or len(runs) * runs[0][0] < 2):
        runs.append(run_once(arguments, piped))
    times, peaks = zip(*runs, strict=True)
    return min(times), max(peaks)


def report(case, ours, peers=()):
    seconds, peak = ours
    print(f"| {case} | gramfit | {show(seconds)} | {peak:,.0f} MB | |", flush=True)
    for name, arguments in dict(peers).items():
        theirs, peak = measure(arguments)
        print(
            f"| | {name} | {show(theirs)} | {peak:,.0f} MB | {theirs / seconds:.2f}× |", flush=True
        )


def fit(file):
    return ["-m", "gramfit", "fit", file, "--target", "y"]


def peers_of(path):
    read = f"read_{path.suffix[1:]}(sys.argv[1]"
    tuned = read + ", engine='pyarrow')"
    scripts = {
        "pandas, LinearRegression": PANDAS.format(
            read=read + ")", model="LinearRegression", options=""
        ),
        "pandas with pyarrow, Ridge by Cholesky": PANDAS.format(
            read=tuned, model="Ridge", options="0, solver='cholesky', copy_X=False"
        ),
        "polars, numpy": POLARS.format(read=read + ")"),
    }
    return {name: ["-c", script, path] for name, script in scripts.items()}


def on_file(name, case, folder):
    path = made(folder, name)
    peers = () if name.startswith("10") else peers_of(path)
    report(f"{case}, {path.stat().st_size / 1e9:.2f} GB", measure(fit(path)), peers)


def on_standard_input(case, folder):
    report(case, measure(fit("-"), made(folder, "1.csv")))


def start_up(case, folder):
    report(case, measure(["-m", "gramfit", "--help"]), {"import numpy": ["-c", "import numpy"]})


CASES = {
    "CSV file": partial(on_file, "1.csv"),
    "Parquet file": partial(on_file, "1.parquet"),
    "CSV on standard input": on_standard_input,
    "CSV, ten times the rows": partial(on_file, "10.csv"),
    "Parquet, ten times the rows": partial(on_file, "10.parquet"),
    "--help": start_up,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write(Path(sys.argv[2]))
    elif len(sys.argv) < 2:
        sys.exit(__doc__)
    else:
        print(
            "| Case | Program | Time | Peak memory | Time over gramfit's |\n|---|---|---|---|---|"
        )
        for case, run in CASES.items():
            if not sys.argv[2:] or any(word in case for word in sys.argv[2:]):
                run(case, Path(sys.argv[1]))
