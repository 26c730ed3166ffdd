"""What the commands do with a well-formed file."""

import errno
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import gramfit as gf
from commands import (
    EXACT,
    HOUSES,
    A,
    B,
    Y,
    fitted,
    gramfit,
    in_empty_folder,  # noqa: F401
    refusal,
    saved,
    succeeds,
    table,
    terms,
)

COMMAND = [sys.executable, "-m", "gramfit"]


@pytest.fixture
def data():
    return saved(table())


@pytest.fixture
def model(data):
    fitted(data, "--save", "model.json")
    return "model.json"


def numbers(text):
    return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)


def test_the_example_prints_its_summary_and_the_machine():
    out = succeeds("fit", HOUSES, "--target", "price", "--threads", 1)
    assert "Least squares on 200 rows" in out
    assert "district[hills]" in out
    assert f"{gf.instruction_set()} instructions, 1 thread\n" in out


def test_json(data):
    document = fitted(data, "--features", "a")
    assert document["coefficients"] == pytest.approx({"a": 46 / 35})
    expected = {"intercept": -3 / 5, "r2": 529 / 700, "adjusted_r2": 389 / 560, "n_rows": 6}
    assert {key: document[key] for key in expected} == pytest.approx(expected)
    assert [term["stderr"] for term in document["terms"]] == pytest.approx([1.4550405, 0.3736199])


def test_json_has_null_for_what_cannot_be_estimated():
    assert fitted(saved("a,y\n1,1\n2,3\n"))["terms"][0]["stderr"] is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--features b,a", [EXACT[0], EXACT[2], EXACT[1]]),
        ("--features a --features b", EXACT),
        ("--exclude B --solver summation", [-3 / 5, 46 / 35]),
        ("--exclude b --no-intercept", [0, 107 / 91]),
        ("--exclude b --model ridge --alpha 2.5", [-1 / 40, 23 / 20]),
        ("--exclude b --model lasso --alpha 1", [3 / 5, 34 / 35]),
        ("--exclude b --model elasticnet --alpha 1 --l1-ratio 1", [3 / 5, 34 / 35]),
    ],
)
def test_options(data, options, expected):
    assert terms(fitted(data, *options.split())) == pytest.approx(expected, rel=1e-9)


def test_the_solver_is_passed_on(data):
    document = fitted(data, "--solver", "gd")
    assert document["solver"] == "gd"
    expected = gf.LinearRegression(solver="gd").fit(np.column_stack([A, B]), Y).coef_
    assert terms(document)[1:] == pytest.approx(expected, rel=1e-9)


def test_weights():
    document = fitted(saved(table(b=[1, 1, 1, 1, 1, 0])), "--weights", "b")
    assert [*terms(document), document["n_rows"]] == pytest.approx([3 / 5, 4 / 5, 5])


def test_numbers_as_categories_are_in_order_of_value():
    document = fitted(saved(table([2, 2, 9, 9, 10, 10])), "--exclude", "b", "--categorical", "a")
    assert document["coefficients"] == pytest.approx({"a[9]": 1.5, "a[10]": 4.5})


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [("ridge", gf.RidgeCV()), ("lasso", gf.LassoCV()), ("elasticnet", gf.ElasticNetCV())],
)
def test_alpha_is_cross_validated_as_in_python(data, kind, estimator):
    estimator.fit(np.column_stack([A, B]), Y)
    document = fitted(data, "--model", kind)
    assert document["alpha"] == pytest.approx(estimator.alpha_)
    assert terms(document)[1:] == pytest.approx(estimator.coef_)


@pytest.mark.parametrize("kind", ["ridge", "lasso", "elasticnet"])
def test_a_streamed_file_gets_the_alpha_of_one_in_memory(monkeypatch, kind):
    options = (HOUSES, "--model", kind, "--folds", 4)
    whole = fitted(*options, target="price")
    assert whole["r2"] > 0.94
    monkeypatch.setattr("gramfit.cli.fitting.MOST_CELLS_IN_MEMORY", 0)
    assert fitted(*options, target="price")["alpha"] == pytest.approx(whole["alpha"], rel=1e-9)


def test_hitters_matches_statsmodels(reference):
    pandas = pytest.importorskip("pandas")
    formulas = pytest.importorskip("statsmodels.formula.api")
    path = reference.path("real/hitters.csv")
    frame = pandas.read_csv(path)
    truth = formulas.ols("Salary ~ " + " + ".join(frame.columns.drop("Salary")), frame).fit()
    document = fitted(path, "--missing", "drop", target="Salary")
    assert (document["n_rows"], document["n_dropped"]) == (263, 59)
    assert document["adjusted_r2"] == pytest.approx(truth.rsquared_adj, rel=1e-10)
    assert len(document["terms"]) == len(truth.params)
    for term in document["terms"]:
        name = term["name"].replace("[", "[T.").replace("intercept", "Intercept")
        expected = truth.params[name], truth.bse[name], truth.pvalues[name]
        assert (term["coef"], term["stderr"], term["pvalue"]) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit data.csv --target yy", "no column 'yy'. Did you mean 'y'?"),
        ("fit data.csv --target y --exclude zzz", "Its columns are 'a', 'b' and 'y'"),
        ("fit data.csv", "Missing option '--target'"),
        ("fit data.csv --target y --features a b", "put commas between"),
        ("fit data.csv --target y --features ,", "--features is empty"),
        ("fit data.csv --target y --features y", "'y' is the target"),
        ("fit data.csv --target y --weights b", "line 3, column 'b': the weight -1 is negative"),
        ("fit data.csv --target y --alpha 1", "need --model"),
        ("fit data.csv --target y --folds 3", "--folds needs --model"),
        ("fit data.csv --target y --model lasso --alpha -1", "--alpha is -1"),
        ("fit data.csv --target y --model lasso --solver gd", "Pass --alpha"),
        ("fit data.csv --target y --solver newton", "--solver is 'newton'"),
        ("fit data.csv --target y --save absent/model.json", "no folder absent"),
        ("fit absent.csv --target y", "error: absent.csv: "),  # then the system's words
        ("fit . --target y", "is a folder"),
        ("predict data.csv data.csv", "a file that fit --save wrote"),
        ("predict model.json data.csv --output out.parquet", "writes plain CSV"),
        ("check data.csv --target y --plot picture.txt", "must end in"),
    ],
)
def test_bad_usage(data, arguments, cause):
    assert cause in refusal(*arguments.split())


def test_messages_name_options_but_leave_names_alone():
    content = table(b=[2 * a for a in A], header=["sample_weight", "use Ridge", "y"])
    err = gramfit("fit", saved(content), "--target", "y").err
    assert "columns 'sample_weight', 'use Ridge' are collinear" in err
    assert err.endswith("use --model ridge\n")
    few = refusal("fit", saved("a,y\n1,2\n2,3\n"), "--target", "y", "--model", "lasso")
    assert few.endswith("the table has too few rows for 5 folds. Pass --alpha, or fewer --folds\n")


def test_escapes_in_a_file_do_not_reach_the_terminal():
    name = saved(table(["p\x1b[2J", "q\x1b[2J"] * 3, header=["a\x1b[31m", "b", "y"]))
    shown = succeeds("fit", name, "--target", "y") + refusal("fit", name, "--target", "zzz")
    assert "\x1b" not in shown
    assert r"q\x1b[2J" in shown


@pytest.mark.parametrize("scheme", ["https", "s3", "hf"])
def test_a_url_is_refused_before_anything_is_opened(scheme, monkeypatch):
    monkeypatch.setattr("duckdb.connect", lambda **_: pytest.fail("DuckDB was started"))
    assert "is a URL" in refusal("fit", f"{scheme}://example.invalid/a.csv", "--target", "y")


def test_duckdb_may_fetch_no_extension():
    from gramfit.cli.reading.database import connect

    names = ("autoinstall_known_extensions", "autoload_known_extensions")
    with connect(1) as database:
        for name in names:
            assert database.sql(f"SELECT current_setting('{name}')").fetchall() == [(False,)]


def test_predict_matches_columns_by_name(model):
    expected = np.column_stack([np.ones(6), A, B]) @ EXACT
    other = saved(table(B, "pqrstu", A, ";", ["B", "remark", "a"]), "new.csv")
    assert numbers(succeeds("predict", model, other)) == pytest.approx(expected, rel=1e-13)
    assert "no column 'b'" in refusal("predict", model, saved("a\n1\n"))


@pytest.mark.parametrize(
    ("kind", "limits"),
    [("confidence", [4.560160, 12.639840]), ("prediction", [2.671136, 14.528864])],
)
def test_intervals(data, kind, limits):
    fitted(data, "--features", "a", "--save", "model.json")
    out = succeeds("predict", "model.json", saved("a\n7,0\n"), "--interval", kind)
    assert out.startswith("prediction,lower,upper\n")
    assert numbers(out) == pytest.approx([8.6, *limits], abs=1e-6)


def test_moments_that_would_reveal_a_row_are_saved_only_on_request():
    name = saved(table("ppqqqr"))
    fit = ("fit", name, "--target", "y", "--save", "model.json")
    intervals = ("predict", "model.json", name, "--interval", "confidence")
    assert "intervals need --moments. Pass --no-moments" in gramfit(*fit).err
    assert len(numbers(succeeds(*intervals[:3]))) == 6
    assert "Fit it again with --moments" in refusal(*intervals)
    assert gramfit(*fit, "--no-moments").err == gramfit(*fit, "--moments").err == ""
    assert numbers(succeeds(*intervals)).shape == (6, 3)


def test_a_row_with_a_gap_keeps_its_place(model):
    name = saved("a,b\n0,0\n1,\n,\n0,0\n")
    assert "line 3, column 'b'" in refusal("predict", model, name)
    rows = succeeds("predict", model, name, "--missing", "drop").splitlines()[1:]
    assert [row == '""' for row in rows] == [False, True, True, False]


@pytest.mark.parametrize("title", ["", "Title\n"])
def test_a_blank_line_in_a_single_column_is_a_row(data, title):
    fitted(data, "--features", "a", "--save", "model.json")
    name = saved(title + "a\n\n7\n\n \n7\n\n")
    rows = succeeds("predict", "model.json", name, "--missing", "drop").splitlines()[1:]
    assert [row == '""' for row in rows] == [True, False, True, True, False, True]


def test_an_unseen_level_is_named():
    fitted(saved(table("pqpqpq")), "--save", "model.json")
    message = refusal("predict", "model.json", saved("a,b\np,1\nr,1\n"))
    assert "line 3, column 'a': 'r' is a level that the model has not seen" in message


def test_models_pass_between_python_and_the_command():
    pandas = pytest.importorskip("pandas")
    frame = pandas.read_csv(HOUSES).astype({"bedrooms": "category"})
    price = frame.pop("price")
    ours = gf.LinearRegression().fit(frame, price)
    ours.save("python.json", moments=False)
    fitted(HOUSES, "--categorical", "bedrooms", "--save", "command.json", target="price")
    expected = pytest.approx(ours.predict(frame), rel=1e-10)
    assert numbers(succeeds("predict", "python.json", HOUSES)) == expected
    assert gf.load("command.json").predict(frame) == expected


def test_a_failure_leaves_the_output_as_it_was(model):
    saved("earlier", "out.csv")
    late = saved("a,b\n" + "1,2\n" * 400_000 + "x,2\n")
    assert "line 400002" in refusal("predict", model, late, "--output", "out.csv")
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["data.csv", "model.json", "out.csv"]


def test_an_input_is_never_overwritten(data, model):
    os.link(data, "alias.png")
    before = Path(data).read_bytes(), Path(model).read_bytes()
    for arguments in (
        ["fit", data, "--target", "y", "--save", data],
        ["predict", model, data, "--output", "alias.png"],
        ["predict", model, data, "--output", model],
        ["check", data, "--target", "y", "--plot", "alias.png"],
    ):
        assert "is an input" in refusal(*arguments)
    with open(data, "a") as appended:
        assert subprocess.call([*COMMAND, "predict", model, data], stdout=appended) == 1
    assert (Path(data).read_bytes(), Path(model).read_bytes()) == before


def test_check_gives_an_outlier_its_line_and_draws():
    pytest.importorskip("matplotlib")
    x = np.arange(20.0)
    y = 2 * x + np.sin(7 * x**2)
    y[12] = 90
    name = saved("Title\nx,y\n\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True)))
    assert "Line 16 does not follow" in succeeds("check", name, "--target", "y", "--plot", "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    (finding,) = json.loads(succeeds("check", name, "--target", "y", "--json"))["findings"]
    assert (finding["kind"], finding["rows"], finding["lines"]) == ("outlier", [12], [16])


def test_check_advises_options_and_leaves_names_alone():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 10, (2, 400))
    y = x**2 + z * rng.normal(size=400)
    y[[3, 8]] += (500, 300)
    cells = np.column_stack([x, z, 1000 * z, y])
    name = saved("row 3 to X,z,{z},y\n" + "".join(",".join(map(str, row)) + "\n" for row in cells))
    report = json.loads(succeeds("check", name, "--target", "y", "--json"))
    outlier, curve, spread, overlap = report["findings"]
    assert outlier["problem"].startswith("Lines 5 and 10 do not follow")
    assert curve["advice"] == "Add I(`row 3 to X`**2) to --formula."
    assert spread["advice"].startswith(
        "Fit with --cov HC3. If you know each row's variance, give --weights"
    )
    assert overlap["advice"].startswith("Leave out column '{z}', with --exclude")
    assert report["notes"][-1].endswith("--standardize.")


def test_check_has_the_commands_words_for_every_remedy():
    from gramfit._check.wording import Action
    from gramfit.cli.checking import _CommandWording

    assert set(_CommandWording.phrases) == set(get_args(Action))
    for phrase in _CommandWording.phrases.values():
        assert not re.search(r"[=(_]|\bX\b|Ridge|Lasso|Python", phrase)
    assert _CommandWording(None).rows([0, 4]) == "rows 1 and 5"


def test_a_pipe_in_a_process_of_its_own():
    arguments = [*COMMAND, "fit", "-", "--target", "y", "--json"]
    done = subprocess.run(arguments, input=table(), capture_output=True, text=True, check=True)
    assert terms(json.loads(done.stdout)) == pytest.approx(EXACT)
    assert done.stderr == ""


def test_help_loads_no_reader():
    command = [sys.executable, "-X", "importtime", "-m", "gramfit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert not any(name in done.stderr for name in ("duckdb", "pyarrow", "scipy"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_being_stopped_leaves_nothing_behind(model, name):
    number = getattr(signal, name)
    Path("scratch").mkdir()
    with subprocess.Popen(
        [*COMMAND, "predict", model, "-", "--output", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": "scratch"},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"a,b\n" + b"1,2\n" * 1_000_000)  # returns once it is being read
        process.stdin.flush()
        process.send_signal(number)
        assert process.communicate() == (None, b"")
    assert process.returncode == 128 + number
    assert sorted(map(str, Path().rglob("*"))) == ["data.csv", "model.json", "scratch"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
@pytest.mark.parametrize("megabytes", [450, 700, 1000])
def test_running_out_of_memory_is_one_line(megabytes):
    import resource

    name = saved("a,b,y\n" + "1.5,2,3\n2.5,1,4\n3,7,1\n4,4,2\n" * 100_000)
    done = subprocess.run(
        [*COMMAND, "fit", name, "--target", "y"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2),
    )
    assert "Traceback" not in done.stderr
    assert "400,000 rows" in done.stdout or (done.returncode and done.stderr)


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    monkeypatch.setattr("tempfile.TemporaryDirectory", full)
    assert "Set TMPDIR" in refusal("fit", saved("Title\n" + table()), "--target", "y")


def test_a_terminal_gets_a_progress_bar(data, monkeypatch):
    from gramfit.cli import run

    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    assert run(["fit", data, "--target", "y"]) == 0
    assert "6 rows" in screen.getvalue()
