"""Running the command inside the test's process, and the small table of the known cases."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

pytest.importorskip("duckdb")
pytest.importorskip("typer")

from gramfit.cli import run

HOUSES = Path(__file__).resolve().parents[1] / "docs" / "houses.csv"

A, B, Y = [1, 2, 3, 4, 5, 6], [2, -1, 0, 3, 1, -2], [1, 3, 2, 5, 4, 9]
#: The intercept and the coefficients of y on a and b.
EXACT = [-8 / 69, 673 / 552, -167 / 552]


def table(a=A, b=B, y=Y, separator=",", header="aby"):
    rows = [header, *zip(a, b, y, strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def saved(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def gramfit(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run([str(argument) for argument in arguments])
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def succeeds(*arguments):
    outcome = gramfit(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def fitted(*arguments, target="y"):
    return json.loads(succeeds("fit", *arguments, "--target", target, "--json"))


def terms(document):
    return [document["intercept"], *document["coefficients"].values()]


def refusal(*arguments):
    """The message of a command that must fail with one line, and no result."""
    status, out, err = gramfit(*arguments)
    assert status != 0
    assert out == ""
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    return err


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
