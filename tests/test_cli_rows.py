"""Every row of a text file is fitted or reported, or else the error names its line."""

import contextlib
import copy
import gzip
import json
import os
import re
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from commands import gramfit, in_empty_folder, refusal, saved  # noqa: F401

#: Every threshold of the reader, made so small that a few thousand rows pass it.
SMALL_THRESHOLDS = {
    "reading.text._BLOCK": 700,
    "reading.survey._BLOCK": 500,
    "reading.scan.LONGEST_ROW": 2000,
    "reading.scan._BUFFER": 8000,
    "reading.database._CELLS_IN_BATCH": 1,
    "fitting.MOST_CELLS_IN_MEMORY": 5000,
}

#: Notes that CSV allows, with ; for the file's separator.
HONEST_NOTES = {
    "separator in quotes": '"big; red"',
    "quote in quotes": '"the ""big"" one"',
    "inch mark": '6" nail',
    "line break": '"first\nsecond"',
    "line breaks and separators": '"one; two; three; four\n\nfive; six; seven; eight; nine"',
    "padded quotes": '   "big; red"  ',
    "digits and underscore": "2020_1",
    "empty note": "",
    "accent": "café",
}
HONEST = [*HONEST_NOTES, "gap", "marker", "quoted number", "empty row", "blank line", "spaces"]
FAULTS = ["short", "long", "extra empty cell", "unclosed", "stray quotes", "1_2", "+-5", "word"]


class Table:
    """y is 1 + 2x, and 3 more where g is q, plus noise. The note is excluded."""

    def __init__(self, n_rows, order, separator):
        rng = np.random.default_rng(n_rows)
        self.x, self.q = rng.integers(-999, 999, n_rows) / 8, np.arange(n_rows) % 3 == 0
        self.y = 1 + 2 * self.x + 3 * self.q + rng.integers(-9, 9, n_rows)
        self.order, self.separator = order, separator
        self.lines = [self.line(row) for row in range(n_rows)]
        self.kept = np.ones(n_rows, bool)
        self.n_dropped = self.n_empty = 0
        self.faulty = []

    def line(self, row, **changes):
        cells = {"x": self.x[row], "g": "pq"[int(self.q[row])], "note": "pipe", "y": self.y[row]}
        return ";".join(str((cells | changes)[name]) for name in self.order)

    def alter(self, row, how):
        """Change a row, and for stray quotes the one two below it."""
        line = self.lines[row]
        self.lines[row] = {
            **{name: self.line(row, note=note) for name, note in HONEST_NOTES.items()},
            **{word: self.line(row, x=word) for word in ("1_2", "+-5", "word")},
            "gap": self.line(row, y=""),
            "marker": self.line(row, x="n/a"),
            "quoted number": self.line(row, x=f'"{self.x[row]}"'),
            "empty row": ";;;",
            "blank line": line + "\n",
            "spaces": line + "\n  ",
            "short": line.rpartition(";")[0],
            "long": line + ";7",
            "extra empty cell": line + ";",
            "unclosed": self.line(row, note='"big'),
            "stray quotes": self.line(row, note='"big; red'),
        }[how]
        if how == "stray quotes":
            self.lines[row + 2] = self.line(row + 2, note='12"')
        self.kept[row] = how not in ("gap", "marker", "empty row")
        self.n_dropped += how in ("gap", "marker")
        self.n_empty += how == "empty row"
        self.faulty += [row] * (how in FAULTS)

    def text(self):
        return "\n".join([";".join(self.order), *self.lines, ""]).replace(";", self.separator)

    def faulty_lines(self):
        return {2 + row + "".join(self.lines[:row]).count("\n") for row in self.faulty}

    def solution(self):
        X = np.column_stack([np.ones(len(self.x)), self.x, self.q])[self.kept]
        return np.linalg.lstsq(X, self.y[self.kept], rcond=None)[0]


@contextlib.contextmanager
def given_as(way, content):
    """Give the command's argument for these bytes."""
    if way != "pipe":
        yield saved(gzip.compress(content, 1) if way == "gzip" else content)
        return
    reading, writing = os.pipe()

    def write():
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(content)

    writer = threading.Thread(target=write)
    writer.start()
    with open(reading) as pipe, mock.patch.object(sys, "stdin", pipe):
        yield "-"
    writer.join()


def require_every_row(table, way, line_end="\n"):
    with given_as(way, table.text().replace("\n", line_end).encode()) as file:
        options = ("--target", "y", "--exclude", "note", "--missing", "drop", "--json")
        status, out, err = gramfit("fit", file, *options)
    if table.faulty:
        assert status == 1
        assert int(re.search(r", line (\d+)", err)[1]) in table.faulty_lines(), err
        return
    assert status == 0, err
    document = json.loads(out)
    n_empty = sum(map(int, re.findall(r"(\d+) empty row", err)))
    assert (document["n_dropped"], n_empty) == (table.n_dropped, table.n_empty)
    assert document["n_rows"] + document["n_dropped"] + n_empty == len(table.lines)
    found = [document["intercept"], *map(document["coefficients"].get, ("x", "g[q]"))]
    assert found == pytest.approx(table.solution(), rel=1e-9, abs=1e-9)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    data=st.data(),
    n_rows=st.sampled_from([30, 150, 700, 2100, 9000]),
    order=st.permutations(["x", "g", "note", "y"]),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    way=st.sampled_from(["file", "gzip", "pipe"]),
    honest=st.lists(st.sampled_from(HONEST), max_size=4),
    faults=st.lists(st.sampled_from(FAULTS), max_size=1),
    everywhere=st.sampled_from([None, None, *HONEST_NOTES]),
)
def test_on_both_sides_of_small_thresholds(
    monkeypatch, data, n_rows, order, separator, line_end, way, honest, faults, everywhere
):
    for name, value in SMALL_THRESHOLDS.items():
        monkeypatch.setattr(f"gramfit.cli.{name}", value)
    table = Table(n_rows, order, separator)
    if everywhere:
        table.lines = [table.line(row, note=HONEST_NOTES[everywhere]) for row in range(n_rows)]
    changes = honest + faults
    places = st.integers(0, n_rows // 3 - 1).map(lambda third: 3 * third)
    rows = data.draw(st.lists(places, min_size=len(changes), max_size=len(changes), unique=True))
    for row, how in zip(rows, changes, strict=True):
        table.alter(row, how)
    require_every_row(table, way, line_end)


@pytest.mark.parametrize("how", ["short", "unclosed", "spaces", "line break"])
def test_wherever_duckdbs_last_thread_starts(monkeypatch, how):
    for name, value in SMALL_THRESHOLDS.items():
        monkeypatch.setattr(f"gramfit.cli.{name}", value)
    for row in range(90, 125):
        table = Table(150, ["note", "x", "g", "y"], ",")
        table.alter(row, how)
        require_every_row(table, "file")


@pytest.fixture(scope="module")
def long_table():
    """Past the sample, two of DuckDB's buffers, and the cells that are fitted at once."""
    return Table(1_450_000, ["x", "g", "note", "y"], ",")


@pytest.mark.parametrize(
    ("way", "changes"),
    [
        ("file", ["gap", "line break", "spaces"]),
        ("file", ["stray quotes"]),
        ("file", ["line break", "unclosed"]),
        ("gzip", ["empty row", "padded quotes"]),
        ("pipe", ["marker", "extra empty cell"]),
    ],
)
def test_beyond_the_real_thresholds(long_table, way, changes):
    table = copy.copy(long_table)
    table.lines, table.kept, table.faulty = list(table.lines), table.kept.copy(), []
    for i, how in enumerate(reversed(changes)):
        table.alter(len(table.lines) - 9 - 400_000 * i, how)
    require_every_row(table, way)


def test_a_row_that_duckdb_skips_before_it_fails_is_missed(monkeypatch):
    """A second reading would otherwise go on from the wrong row, and end with the right count."""
    from gramfit.cli.reading import scan

    def skipping(batches):
        yield next(batches)[1:]
        raise OSError("Conversion Error")

    monkeypatch.setattr(scan, "_held_back", skipping)
    name = saved(Table(30, ["x", "g", "y"], ",").text())
    assert "gave other rows" in refusal("fit", name, "--target", "y")
