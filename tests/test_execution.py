"""Instruction sets, threads, memory and start-up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import gramfit as gf
from truth import lasso_problem, regression

HERE = Path(__file__).parent


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", gf.instruction_sets()[:-1])
def test_the_other_instruction_sets_pass_the_numerical_tests(name):
    report = "import gramfit; print(gramfit.instruction_set())"
    assert python("-c", report, GRAMFIT_ISA=name).stdout.strip() == name
    files = [str(HERE / f"test_{topic}.py") for topic in ("accuracy", "least_squares", "layouts")]
    files += [
        f"{HERE / 'test_selection.py'}::test_leave_one_out_is_exact",
        f"{HERE / 'test_selection.py'}::test_every_step_of_a_path_is_optimal",
        f"{HERE / 'test_sparse.py'}::test_a_full_column_far_from_zero_keeps_its_digits",
    ]
    run = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, GRAMFIT_ISA=name)
    assert run.returncode == 0, run.stdout


def test_an_unknown_instruction_set_is_refused():
    run = python("-c", "import gramfit; gramfit.fit_line([1, 2], [3, 4])", GRAMFIT_ISA="mmx")
    assert "GRAMFIT_ISA is 'mmx'" in run.stderr


@pytest.mark.parametrize("shape", [(400_000, 5), (30_000, 90), (9000, 450), (200, 9000)])
@pytest.mark.parametrize("condition", [1, 1e6])
def test_any_number_of_threads_gives_the_same_bits(rng, shape, condition):
    X, y = regression(rng, *shape)
    X[:, 1] = X[:, 0] + X[:, 1] / condition
    X[1] = X[0] + X[1] / condition
    one, *others = (gf.Ridge(1e-9, n_jobs=n).fit(X, y) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other.coef_, one.coef_)
        assert_array_equal(other.predict(X), one.predict(X))


@pytest.mark.parametrize("kind", ["long correlated", "wide", "sparse"])
def test_descent_and_selection_give_the_same_bits_too(rng, kind):
    X, y = lasso_problem(rng, kind)
    results = [
        (
            gf.Lasso(0.01, n_jobs=n).fit(X, y).coef_,
            gf.Ridge(300, solver="gd", n_jobs=n).fit(X, y).coef_,
            gf.fit_path(X, y, alphas=12, n_jobs=n).coefs,
            gf.LassoCV(alphas=5, cv=3, n_jobs=n).fit(X, y).mse_path_,
            gf.RidgeCV(n_jobs=n).fit(X, y).mse_path_,
        )
        for n in (1, 2)
    ]
    for one, two in zip(*results, strict=True):
        assert_array_equal(one, two)


ENDLESS = {
    "gd": "gf.Ridge(solver='gd', learning_rate=1e-12, max_iter=10**12).fit(X, y)",
    "path": "gf.fit_path(X, y, 0.5, alphas=20_000, eps=1e-9)",
    "cv": "gf.ElasticNetCV(alphas=20_000, eps=1e-9).fit(X, y)",
}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_long_fit(name):
    """The signal comes by processor time, and so does the limit, so a busy machine passes."""
    run = python(
        "-c",
        f"""
import signal, time, numpy as np, gramfit as gf
X = np.random.default_rng(0).normal(size=(1000, 3000)).cumsum(axis=1)
y = np.sin(np.arange(1000))
signal.signal(signal.SIGPROF, signal.default_int_handler)
start = time.process_time()
signal.setitimer(signal.ITIMER_PROF, 0.3)
try:
    {ENDLESS[name]}
except KeyboardInterrupt:
    print((time.process_time() - start - 0.3) / gf.available_threads())
""",
    )
    assert float(run.stdout) < 1, run.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_can_fit_after_its_parent():
    run = python(
        "-c",
        """
import os, signal, numpy as np, gramfit as gf
X = np.random.default_rng(0).normal(size=(50_000, 40))
fit = lambda: gf.LassoCV(n_jobs=2).fit(X[:, 1:], X[:, 0] + X[:, 1]).coef_
first = fit()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if (fit() == first).all() else 1)
print(os.wait()[1])
""",
    )
    assert run.stdout.strip() == "0", run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
def test_a_fit_does_not_copy_its_data():
    run = python(
        "-c",
        """
import resource, numpy as np, gramfit
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
table = np.random.default_rng(0).random((8_000_000, 6), dtype=np.float32)
before = peak()
gramfit.LinearRegression(n_jobs=2).fit(table[:, :4], table[:, 4], table[:, 5])
print(peak() - before)
""",
    )
    assert int(run.stdout) < 8_000  # kilobytes, where one column takes 32,000


def test_importing_loads_no_heavy_package():
    loaded = python("-c", "import sys, gramfit; print(*sys.modules)").stdout.split()
    assert "gramfit" in loaded
    assert not {"scipy", "sklearn", "narwhals", "pandas", "matplotlib", "dask"} & set(loaded)


@pytest.mark.parametrize(("value", "most"), [("1", 1), ("1,4", 1), ("999", 999), ("x", 999)])
def test_omp_num_threads_limits_the_default(value, most):
    count = "import gramfit, os; os.putenv('OMP_NUM_THREADS', '1'); "  # too late, as Dask does
    count += "print(gramfit.available_threads())"
    unlimited, limited = (int(python("-c", count, OMP_NUM_THREADS=v).stdout) for v in ("", value))
    assert unlimited >= gf.available_threads()
    assert limited == min(unlimited, most)
