"""Instruction sets, threads, memory and start-up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import gramfit as gf
from truth import regression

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
