"""Times gramfit beside its peers, each in a process of its own, and prints the ratios.

A benchmark script lists its cases and calls `main`. Patterns on its command line choose the
cases whose names match, and a pattern in the variable PEERS chooses among the peers.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Case:
    name: str
    #: Returns the arguments for each contender. Not timed.
    data: Callable
    #: Name -> function of the data that returns the call to time. "gramfit" is the subject.
    contenders: dict
    #: The least ratio wanted of the fastest peer's time to gramfit's.
    target: float | None = None
    #: Turns gramfit's seconds into a remark, such as a share of the machine's limit.
    remark: Callable | None = None


def seconds(call, budget=1.0):
    """The median time of a call, after one to warm up."""
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    if first > 20 * budget:
        return first
    start = time.perf_counter()
    call()
    times = [time.perf_counter() - start]
    batch = max(1, int(1e-3 / times[0]))
    while time.perf_counter() - start < budget or (len(times) < 3 and times[0] < 3 * budget):
        before = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - before) / batch)
    return statistics.median(times)


def in_own_process(*arguments, timeout=300):
    """Runs this script again, and returns the JSON on its last line, or None if it fails."""
    environment = dict(os.environ)
    # Where these are set for safety, they keep OpenBLAS from its best kernels.
    environment.pop("OPENBLAS_L2_SIZE", None)
    environment.pop("OPENBLAS_CORETYPE", None)
    if environment.get("GRAMFIT_ISA") == "avx2":  # hold the peers to the same instructions
        environment |= {
            "OPENBLAS_CORETYPE": "Haswell",
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        }
    command = [sys.executable, sys.argv[0], *arguments]
    try:
        run = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        print(f"{arguments[1:]} took over {timeout} s", file=sys.stderr)
        return None
    if run.returncode != 0:
        print(f"{arguments[1:]} failed: {run.stderr.strip()[-200:]}", file=sys.stderr)
        return None
    return json.loads(run.stdout.splitlines()[-1])


def show(time):
    if time >= 1:
        return f"{time:.3g} s"
    return f"{time * 1e3:.3g} ms" if time >= 1e-3 else f"{time * 1e6:.3g} µs"


def report(case):
    wanted = f"^gramfit$|{os.environ.get('PEERS', '')}"
    names = [name for name in case.contenders if re.search(wanted, name)]
    times = {name: in_own_process("--time", case.name, name) for name in names}
    ours = times.pop("gramfit")
    if ours is None:
        sys.exit(f"gramfit failed on {case.name}")
    peers = sorted((time, name) for name, time in times.items() if time is not None)
    ratio = peers[0][0] / ours if peers else None
    verdict = f"{ratio:.2f}×" if ratio else "no peer ran"
    if ratio and case.target:
        verdict += f" ({'meets' if ratio >= case.target else 'MISSES'} {case.target:.3g}×)"
    others = ", ".join(f"{name} {show(time)}" for time, name in peers)
    remark = case.remark(ours) if case.remark else ""
    print(f"| {case.name} | {show(ours)} | {others} | {verdict} | {remark} |", flush=True)


def main(cases):
    if sys.argv[1:2] == ["--time"]:
        warnings.simplefilter("ignore")
        case = next(case for case in cases if case.name == sys.argv[2])
        print(json.dumps(seconds(case.contenders[sys.argv[3]](*case.data()))))
        return
    print("| Case | gramfit | Peers | Ratio | |\n|---|---|---|---|---|")
    for case in cases:
        if not sys.argv[1:] or any(re.search(word, case.name) for word in sys.argv[1:]):
            report(case)
