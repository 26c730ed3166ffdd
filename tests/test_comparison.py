"""Models side by side."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gramfit as gf
from truth import A, B, Y, columns

DATA = {"a": A, "b": B, "g": [*"pqrpqr"], "y": Y}
ODD = ["[a]_b & 50% #1", "*x* -- y", r"$\input{f}$ ~^", '<b>|"q"</b>', "`c` [d](e)", "a\nb\x1b[1m"]


def odd_table(rng):
    X = pd.DataFrame(rng.normal(size=(30, 6)) * [1, 1e9, 1e-12, 1, 1, 1], columns=ODD)
    return gf.table({ODD[0]: gf.LinearRegression().fit(X, pd.Series(rng.random(30), name=ODD[3]))})


def test_text():
    line = gf.ols("y ~ a", DATA)
    robust = line.summary(DATA, cov="HC3")
    assert str(gf.table([line, robust, gf.Ridge(alpha=5.5).fit_formula("y ~ a", DATA)])) == (
        """\
                 (1)       (2)     (3)
                  y         y       y
---------------------------------------
intercept      -0.600    -0.600   0.500
               (1.46)    (1.53)
a               1.31**    1.31*   1.00
               (0.374)   (0.588)
---------------------------------------
Std. errors   classical    HC3
Observations      6         6       6
R²              0.756     0.756   0.713
Adjusted R²     0.695     0.695   0.641

Standard errors in parentheses. * p < 0.1, ** p < 0.05, *** p < 0.01"""
    )


def test_keep_takes_coefficients_and_terms_in_order():
    models = [gf.ols("y ~ a + b", DATA), gf.ols("y ~ a + C(g)", DATA)]
    rows = gf.table(models, ["g", "b"], digits=2, stars=[]).to_markdown().splitlines()[3:9]
    cells = [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]
    assert [row[0] for row in cells[::2]] == [r"C(g)\[q\]", r"C(g)\[r\]", "b"]
    assert cells[4][1:] == [f"{models[0].coef_[1]:#.2g}", ""]
    assert cells[5][1:] == [f"({models[0].summary().stderr[2]:#.2g})", ""]


def test_each_target_has_a_column():
    model = gf.LinearRegression().fit(columns(A), columns(B, Y))
    assert str(gf.table(model)).split()[:2] == ["(1)", "(2)"]


def test_names_stay_text(rng):
    table = odd_table(rng)
    shown = [*ODD[:-1], r"a\nb\x1b[1m"]
    assert all(name in str(table) for name in shown)
    cells = [html.unescape(c) for c in re.findall("<t[dh] [^>]*>([^<]*)</t[dh]>", table.to_html())]
    assert set(shown) <= set(cells)
    for line in table.to_markdown().splitlines()[:-2]:
        assert re.fullmatch(r"(\|[^|*_`<>\[\]$&]*){3}", re.sub(r"\\.", "", line))
    latex = table.to_latex()
    assert r"\$\textbackslash{}input\{f\}\$ \textasciitilde{}\textasciicircum{} &" in latex
    assert r"{[}a{]}\_b \& 50\% \#1 &" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(rng, tmp_path):
    body = odd_table(rng).to_latex()
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout


def test_refusals():
    model = gf.ols("y ~ a + b", DATA)
    for arguments, options, message in [
        (([],), {}, "is empty"),
        (([model], ["intercpt"]), {}, "Did you mean 'intercept'"),
        (([model],), {"digits": 0}, "from 1 to 17"),
        (([model],), {"stars": [5]}, "p-values"),
        (([gf.LinearRegression()],), {}, "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            gf.table(*arguments, **options)
    with pytest.raises(TypeError, match="holds a ndarray"):
        gf.table([np.ones(3)])


def test_a_term_is_one_term_however_it_is_spelt(rng):
    data = {name: rng.uniform(1, 2, 60) for name in "aby"} | {"g": list("pqr") * 20}
    first = gf.ols("y ~ a*b + I(a**2) + np.log(b) + a*g", data)
    second = gf.ols("y ~ b*a + a^2 + log(b) + g*a", data)
    assert str(gf.table([first, second])) == str(gf.table([first, first]))
    assert str(gf.table([first, second], "g:a")) == str(gf.table([first, first], "a:g"))
    assert second.summary().test("a : g").f == pytest.approx(first.summary().test("a:g").f)
