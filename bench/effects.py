"""Fixed effects and instruments, as whole calls from a frame.

Run as: python bench/effects.py [WORD...]. fixest runs if Rscript is on the path. With
`--memory ROWS`, it prints the peak memory of each kind of fit instead.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from feols import fixest
from harness import Case, main
from r_peers import HAS_R


def panel(n, p, firms="random", shuffled=False):
    """Workers seen for ten years, and a firm for every 23 of them, as in pyfixest's benchmarks."""
    rng = np.random.default_rng(0)
    row = np.arange(n)
    worker, year, count = row // 10, row % 10, max(round(n / 230), 2)
    firm = row % count if firms == "ring" else rng.integers(count, size=n)
    if firms == "Pareto movers":  # many small firms, which few movers link
        sizes = rng.pareto(1.5, n // 20) + 1
        firm = rng.choice(len(sizes), n, p=sizes / sizes.sum())
    if firms.endswith("movers"):
        moves = (year == 0) | (rng.random(n) < 0.01)
        firm = firm[np.maximum.accumulate(np.where(moves, row, 0))]
    ids = {"worker": worker, "year": year, "firm": firm}
    effects = sum(rng.standard_normal(each.max() + 1)[each] for each in ids.values())
    columns = {name: rng.standard_normal(n) for name in ("z1", "z2", "y")}
    columns["d"] = columns["z1"] + columns["z2"] + columns["y"] + rng.standard_normal(n)
    columns["y"] += effects
    for j in range(1, p + 1):
        columns[f"x{j}"] = rng.standard_normal(n) + 0.3 * effects
        columns["y"] += columns[f"x{j}"] / j
    frame = pd.DataFrame(ids | columns)
    return (frame.sample(frac=1, random_state=0, ignore_index=True) if shuffled else frame,)


def with_gramfit(formula, groups, frame):
    import gramfit

    cov = "cluster" if groups else "classical"
    return lambda: gramfit.ols(formula, frame, cov=cov, groups=groups or None).summary().stderr


def with_feols(library, options, formula, groups, frame):
    module = __import__(library)
    vcov = {"CRV1": "+".join(groups)} if groups else "iid"
    lean = {"lean": True, "copy_data": False, "store_data": False}
    return lambda: module.feols(formula, frame, vcov=vcov, **lean, **options(module)).se()


def with_fixest(formula, groups, frame):
    return fixest(formula, "~" + "+".join(groups) if groups else "'iid'", frame)


def formula_of(p, rest):
    return f"y ~ {' + '.join(f'x{j + 1}' for j in range(p))} | {rest}"


def case(name, n, p, rest, groups=(), target=None, **design):
    hard = design.get("firms", "random") != "random"

    def for_pyfixest(pf):
        return {"demeaner": pf.LsmrDemeaner(preconditioner="additive")} if hard else {}

    contenders = {
        "gramfit": with_gramfit,
        "fereg": partial(with_feols, "fereg", lambda module: {}),
        "pyfixest": partial(with_feols, "pyfixest", for_pyfixest),
    }
    if HAS_R:
        contenders["fixest"] = with_fixest
    arguments = formula_of(p, rest), list(groups)
    return Case(
        f"{name}, {n:,} × {p}",
        partial(panel, n, p, **design),
        {peer: partial(call, *arguments) for peer, call in contenders.items()},
        target,
    )


TWO, THREE = "worker + year", "worker + year + firm"
KINDS = {
    "two factors, clustered": {"rest": TWO, "groups": ["worker"]},
    "two factors, clustered, shuffled": {"rest": TWO, "groups": ["worker"], "shuffled": True},
    "three factors, random": {"rest": THREE},
    "three factors, ring": {"rest": THREE, "firms": "ring"},
    "three factors, 1% movers": {"rest": THREE, "firms": "movers"},
    "three factors, 1% movers among small firms": {"rest": THREE, "firms": "Pareto movers"},
    "two-way clusters": {"rest": TWO, "groups": ["worker", "firm"]},
    "instruments": {"rest": f"{TWO} | d ~ z1 + z2", "groups": ["worker"]},
}
SIZES = ((1_000_000, 1, 2), (1_000_000, 10, 2), (1000, 5, None), (10_000_000, 1, None))


def report_memory(n, p=1):
    """Linux only. The data is the columns that the fit reads."""
    for name, kind in KINDS.items():
        design = {key: kind[key] for key in kind.keys() - {"rest", "groups"}}
        (frame,) = panel(n, p, **design)
        formula, groups = formula_of(p, kind["rest"]), kind.get("groups", [])
        call = with_gramfit(formula, groups, frame)
        Path("/proc/self/clear_refs").write_text("5")
        before = peak_bytes()
        call()
        extra = peak_bytes() - before
        data = 8 * n * len({*formula.split(), *groups} & {*frame.columns})
        print(f"| {name} | {extra / 1e6:.0f} MB | {extra / data:.2f} times the data |")


def peak_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--memory"]:
        report_memory(int(sys.argv[2]))
    else:
        main([case(name, n, p, target=t, **k) for n, p, t in SIZES for name, k in KINDS.items()])
