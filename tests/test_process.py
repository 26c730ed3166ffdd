"""A fit never takes its process down: not at exit, nor when memory or threads run out."""

import subprocess
import sys

import pytest

SETUP = """
import os, sys, threading, time, numpy as np, gramfit as gf
rng = np.random.default_rng(0)
"""


def run(code):
    return subprocess.run(
        [sys.executable, "-c", SETUP + code], capture_output=True, text=True, timeout=300
    )


DAEMONS = {
    "short fits": ((800, 2), "gf.LinearRegression().fit(X, y).predict(np.tile(X, (9, 1)))"),
    "a long fit": (
        (50, 2),
        "gf.Ridge(solver='gd', learning_rate=1e-12, max_iter=10**12).fit(X, y)",
    ),
    "chunks": ((800, 2), "gf.Ridge().fit_chunks((X, y) for _ in range(10**9))"),
    "passes": ((5, 2100), "gf.Ridge(solver='gd').fit_chunks(lambda: [(X, y)])"),
    "a slow source": (
        (5, 2100),
        "gf.Ridge(solver='gd').fit_chunks(lambda: time.sleep(0.02) or [(X, y)])",
    ),
}


@pytest.mark.parametrize("name", DAEMONS)
def test_a_daemon_thread_lets_the_process_exit(name):
    shape, call = DAEMONS[name]
    ended = run(f"""
X, y = rng.normal(size={shape}), rng.normal(size={shape[0]})
gf.Ridge().fit_chunks([(X[:, :2], y)])

class Lingering:
    # Keeps the exit going until the thread has asked for the GIL.
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

def work():
    while True:
        {call}

sys.lingering = Lingering()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.4)
""")
    assert (ended.returncode, ended.stderr) == (0, "")


CAPPED = """
import resource
X, y = rng.normal(size=(6000, 300)), rng.normal(size=6000)
fit = lambda n_jobs: gf.Ridge(n_jobs=n_jobs).fit(X, y).coef_

def attempt(spare):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, hard))
    try:
        coef = fit(4)
    except MemoryError as error:
        return "refused" if type(error) is gf.exceptions.TooLargeError else error
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    return "fitted" if (coef == fit(1)).all() else "wrong"

gf.Ridge().fit(X[:9, :2], y[:9])
for spare in {spares}:
    if os.fork() == 0:
        print(attempt(spare), flush=True)
        os._exit(0)
    if status := os.wait()[1]:
        print("died with", status, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")
def test_a_memory_cap_gives_the_same_fit_or_a_memory_error():
    ended = run(CAPPED.format(spares="[*range(0, 30 << 20, 300 << 10), 1 << 30]"))
    assert set(ended.stdout.splitlines()) == {"fitted", "refused"}, ended.stderr
