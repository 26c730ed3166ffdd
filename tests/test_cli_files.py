"""Files as people save them give the clean file's fit, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from commands import (
    EXACT,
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

CLEAN = table()
HEADER, *ROWS = CLEAN.splitlines()


def each(form, values=A):
    return [form.format(value) for value in values]


def lines(form, rows=(HEADER, *ROWS)):
    return "".join(each(form + "\n", rows))


def with_third(cell):
    return table([1, 2, cell, 4, 5, 6])


def labelled(last):
    return lines("{}", [",a,b,y", *each("item,{}", ROWS), last])


def with_row_names(separator):
    rows = ['"a","b","y"', *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))]
    return lines("{}", rows).replace(",", separator)


SAME = {
    "tabs": table(separator="\t"),
    "bars": table(separator="|"),
    "decimal commas": table(each("{},0"), separator=";"),
    "three decimals after a comma": table(each("{},000"), separator=";"),
    "quoted decimal commas": table(each('"{},0"')),
    "exponents": table(each("{},0E+00"), separator=";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "no last line end": CLEAN.rstrip(),
    "padded, in capitals": table(separator=" , ", header=[" A ", "B", "Y "]),
    "all quoted": lines('"{}"').replace(",", '","'),
    "blank lines": "\n" + lines("{}\n") + "  \n",
    "empty rows": lines("{}\n,,"),
    "title": "Sales in 2020\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + table(each("{},0"), separator=";"),
    "title that names the target": "y,,\nTarget:,y,\nYear:,2020,\n" + CLEAN,
    "separator line": "sep=;\n" + table(separator=";"),
    "margins": lines(",{},,"),
    "separator after the header": HEADER + ",\n" + lines("{}", ROWS),
    "separator after the rows": HEADER + "\n" + lines("{},", ROWS),
    "remark beside the table": lines("{},,").replace("9,,", "9,,check this"),
    "remark over two lines": lines("{},").replace("3,\n", '3,"see\n1, 2, and 3, too"\n'),
    "row labels": labelled(""),
    "empty rows of other widths": lines("{}\n,\n,,,,"),
    "quotes padded by spaces": lines('   "{}"  ').replace(",", '" ,  "'),
    "quotes padded by tabs": lines('\t"{}"\t').replace(",", '",\t"'),
    "single spaces": table(separator=" "),
    "runs of spaces": "".join(
        "{:>3}{:>6}  {} \n".format(*row.split(",")) for row in [HEADER, *ROWS]
    ),
    "R's row names": with_row_names(" "),
    "R's row names, with tabs": with_row_names("\t"),
    "R's row names, with commas": with_row_names(","),
    "R's row names, without quotes": with_row_names("\t").replace('"', ""),
    "R's printed table": with_row_names("   ").replace('"', ""),
    "typographic minus": CLEAN.replace("-", "−"),
    "dollars": table(each("${}.00"), [f"{'-' * (b < 0)}${abs(b)}" for b in B], each(" $ {} ", Y)),
    "euros": table(each("{},00\u00a0€"), separator=";"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(form):
    document = fitted(saved(SAME[form]))
    assert terms(document) == pytest.approx(EXACT, rel=1e-12)
    assert (document["n_rows"], document["n_dropped"]) == (6, 0)


@pytest.mark.parametrize(
    ("content", "options", "scale"),
    [
        (table(each('"{},000.0"')), [], 1e3),
        (table(each('"{},000"'), y=each("{}.0", Y)), [], 1e3),
        (table(each("{}.000"), y=each("{},0", Y), separator=";"), [], 1e3),
        (table(each("{}\u202f000")), [], 1e3),
        (table(each('"{},00,000.0"')), [], 1e5),
        (table(each('"{},000"')), ["--decimal", "."], 1e3),
        (table(each('"{},000"')), ["--decimal", ","], 1),
        (table(separator=" "), ["--separator", " "], 1),
        (table(separator="\t").encode("utf-16"), ["--encoding", "utf-16"], 1),
    ],
)
def test_thousands_and_stated_notations(content, options, scale):
    a = fitted(saved(content), *options)["coefficients"]["a"]
    assert a == pytest.approx(EXACT[1] / scale, rel=1e-12)


REFUSED = [
    (with_third(""), "line 4, column 'a': the value is missing"),
    (with_third("?"), "line 4, column 'a': '?' marks a missing value"),
    (with_third("n/a"), "line 4, column 'a': 'n/a' marks a missing value"),
    (with_third("three"), "line 4, column 'a': 'three' is not a number"),
    (with_third("1_2"), "line 4, column 'a': '1_2' is not a number"),
    (with_third("+-5"), "line 4, column 'a': '+-5' is not a number"),
    (with_third("+−5"), "line 4, column 'a': '+−5' is not a number"),
    (with_third("1e999"), "line 4, column 'a': '1e999' is infinite"),
    (with_third("$3"), "line 4, column 'a': '$3' is not a number"),
    (table([*each("${}")[:5], "€6"]), "line 7, column 'a': '€6' is not a number"),
    (table([*each("${}")[:5], "$ -"]), "line 7, column 'a': '$ -' is not a number"),
    ("Title\n\n" + with_third("x").replace("\n", "\n\n"), "line 9, column 'a'"),
    (',a,y\n"p\nq",1,2\nr,x,3\ns,2,3\n', "line 4, column 'a'"),
    (table(each('"{},000"')), "decimals or thousands. Pass --decimal"),
    (table(each("{}.000"), separator=";"), "decimals or thousands. Pass --decimal"),
    (table([*each("{}.125")[:5], '"6,5"']), "line 7, column 'a': '6,5' is unlike"),
    (table([*each("{},5")[:5], "6.5"], separator=";"), "line 7, column 'a': '6.5' is unlike"),
    (table(each("{},5")), "line 2: 4 cells, but the header has 3"),
    (CLEAN + "7,1\n", "line 8: 2 cells"),
    ("x,y,note\n1,2,\n2,4,\n3,6,\n1,000,2000,\n", "line 5: 4 cells, but the header has 3"),
    ("x,y\n1,2,\n2,4,\n3,6,\n1,000,2000\n", "line 2: 3 cells, but the header has 2"),
    ("x,y\n" + "1,2,\n" * 300 + "1,000,2000\n", "line 302: 3 cells, but the header has 2"),
    ('"x" "y"\n"1" 1 2\n"2" 2 4\n3 6\n', "line 4: 2 cells, but most rows have 3"),
    ("n\tx\ty\n1\t1\t2\t\n2\t2\t4\t3\n3\t3\t6\t\n", "line 2: 4 cells, but the header has 3"),
    ('"id","x","y"\n"a",1,5,3\n"b",2,5,5\n', "line 2: 4 cells, but the header has 3"),
    ("x\ty\n1.5\t2\t3\n2.5\t4\t1\n", "line 2: 3 cells, but the header has 2"),
    ('a,y,"note\n1,2,p\n2,4,12"\n3,6,q\n4,8,r\n', "line 1: a stray quote"),
    (CLEAN + '"7,1,2\n8,1,2\n', "line 8: a quote is not closed"),
    (lines("{},x").replace("3,x", '3,"').replace("4,x", '4,"'), "line 3: a stray quote"),
    (CLEAN + CLEAN, "line 8, column 'a': the header is repeated"),
    (labelled("Total,21,3,24"), "looks like a total"),
    (table(["(1.5)", "(2.5)", "2-"] * 2), "line 2, column 'a': '(1.5)' may be negative"),
    (table(each("{}%")), "numbers with a unit, such as '1%'"),
    (table(each("2020-01-0{}")), "column 'a' holds dates"),
    (table(each("0{}.01.2020"), separator=";"), "column 'a' holds dates"),
    (table(['"Jan 5, 2020"', '"Feb 7, 2020"'] * 3), "column 'a' holds dates"),
    (table("pqrstu"), "looks like an identifier"),
    (table(["red", "Red", "blue"] * 2), "line 3, column 'a': 'Red' looks like 'red'"),
    (table([""] * 6), "column 'a': the column starts empty"),
    (table(header="aay"), "columns 1 and 2 of data.csv share the name 'a'"),
    (table(separator=":"), "pass --separator"),
    (lines("{}", ROWS), "has no header"),
    (HEADER, "no rows below the header"),
    ("", "is empty"),
    (table("éeéeée").encode("cp1252"), "pass --encoding"),
    (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    (bz2.compress(CLEAN.encode()), "not by gzip"),
    (b"PK\x03\x04....", "Save the table as CSV"),
    (b"PAR1\x15\x04....", "cannot be read as Parquet"),
    ("a,y\n" + "x" * 5_000_000, "a line of over 2,000,000 characters"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_names_the_cause(content, cause):
    assert cause in refusal("fit", saved(content), "--target", "y")


@pytest.mark.parametrize("gap", ["", " ", "?", "n/a", "NA", "NaN", "#DIV/0!"])
def test_a_gap_is_dropped_on_request_and_counted(gap):
    document = fitted(saved(table([*A[:5], gap])), "--features", "a", "--missing", "drop")
    assert terms(document) == pytest.approx([3 / 5, 4 / 5])
    assert (document["n_rows"], document["n_dropped"]) == (5, 1)


def test_dropping_covers_gaps_alone_and_names_their_columns():
    drop = ("--target", "y", "--missing", "drop")
    assert "'three' is not a number" in refusal("fit", saved(with_third("three")), *drop)
    assert "no row has a value for 'a'" in refusal("fit", saved(table([""] * 6)), *drop)
    assert "missing: 1 in 'a'" in gramfit("fit", saved(with_third("")), *drop).err


def test_own_gap_markers():
    assert fitted(saved(with_third(-999)), "--na", -999, "--missing", "drop")["n_dropped"] == 1
    assert "a[NA]" in fitted(saved(table(["NA", "EU"] * 3)), "--na", "")["coefficients"]


@pytest.mark.parametrize("marker", ["1e30", "1E+30", "inf", "-9.99e2", "+999"])
@pytest.mark.parametrize("n_above", [1, 100_000])
def test_a_marker_that_reads_as_a_number_holds_at_any_depth(marker, n_above):
    name = saved("x,y\n" + "1,2\n2,4\n3,6\n" * n_above + f"{marker},5\n")
    document = fitted(name, "--na", marker, "--missing", "drop")
    assert (document["coefficients"]["x"], document["n_dropped"]) == (pytest.approx(2), 1)


def test_infinity_as_a_marker_excuses_no_other_word():
    arguments = ("--target", "y", "--na", "inf", "--missing", "drop")
    assert "'three' is not a number" in refusal("fit", saved(with_third("three")), *arguments)


@pytest.mark.parametrize("cell", ["-9999.00", "-9.999E3", "−9999", "-9 999,00", "-$9,999.00"])
@pytest.mark.parametrize(("p", "q", "options"), [("p", "q", []), (1, 2, ["--categorical", "a"])])
def test_a_marker_matches_by_value_among_categories(cell, p, q, options):
    name = saved(table([p, p, q, q, cell, cell], separator="\t"))
    document = fitted(name, "--features", "a", "--na", -9999, "--missing", "drop", *options)
    assert [*terms(document), document["n_dropped"]] == pytest.approx([2, 1.5, 2])


@pytest.mark.parametrize(
    ("cell", "separator"),
    [("1.7e18", ","), ("1,7E+18", ";"), ("17e17", ","), ("1.700000000000000000e+18", ",")],
)
def test_a_whole_number_is_exact_in_any_notation(cell, separator):
    clocks = [cell, *(17 * 10**17 + a - 1 for a in A[1:])]
    name = saved(table(clocks, separator=separator))
    assert terms(fitted(name))[1:] == pytest.approx(EXACT[1:], rel=1e-12)
    assert fitted(name, "--na", 17 * 10**17 + 1, "--missing", "drop")["n_dropped"] == 1


@pytest.mark.parametrize(
    ("a", "line"),
    [
        ([10**20 + a for a in A], 2),
        ([-(10**20) - 10**6 * a for a in A], 2),
        ([2**64 - 6 + a for a in A], 7),
        ([f"170000000000000000{a}{'.5' * (a == 3)}" for a in A], 4),
    ],
)
def test_rounding_that_matters_is_refused(a, line):
    message = refusal("fit", saved(table(a)), "--target", "y")
    assert f"line {line}, column 'a': '{a[line - 2]}'" in message
    assert "Subtract a round number" in message


@pytest.mark.parametrize(
    ("form", "step"),
    [("{}.02e23", 1e23), ("{}00000000000000000001", 1e20), ("6.0221407{}e23", 1e15)],
)
def test_rounding_that_does_no_harm_is_let_pass(form, step):
    document = fitted(saved(table(map(form.format, A))))
    assert document["coefficients"]["a"] * step == pytest.approx(EXACT[1], rel=1e-6)


def test_a_whole_number_is_exact_in_a_file_of_its_own():
    start = 1_700_000_000_010_000_000  # which is no double
    first = saved(table([start - 6 + a for a in A[:5]], B[:5], Y[:5]))
    last = saved(table(["1.70000000001e18"], B[5:], Y[5:]), "last.csv")
    assert terms(fitted(first, last))[1:] == pytest.approx(EXACT[1:], rel=1e-12)


def test_large_floats_are_collinear_to_the_digits_written(rng):
    a, b, y = rng.normal(5e17, 1e14, (3, 50))
    rows = np.column_stack([a, b, a + b, y])
    np.savetxt("data.csv", rows, "%.15g", ",", header="a,b,c,y", comments="")
    assert "are collinear" in gramfit("fit", "data.csv", "--target", "y").err


def test_rounding_is_judged_by_the_whole_column():
    narrow = "a,y\n" + "100000000000000000001,1\n100000000000000000002,1\n" * 100_000
    assert terms(fitted(saved(narrow + "2e20,2\n")))[1] * 1e20 == pytest.approx(1)
    assert terms(fitted(saved(table([10**20 + 1] * 6))))[1] == 0


def test_a_marker_with_a_decimal_comma():
    name = saved(table(["0,5", "1,5", "-99,9", "3,5", "4,5", "5,5"], separator=";"))
    assert fitted(name, "--na", "-99,9", "--missing", "drop")["n_dropped"] == 1


def test_a_long_extra_marker_is_a_cell_too():
    name = saved("x,y\n" + "1,2\n2,4\n3,6\n" * 100_000 + "1,200,NA\n")
    assert "line 300002: 3 cells" in refusal("fit", name, "--target", "y", "--missing", "drop")


@pytest.mark.parametrize(
    ("opening", "below", "n_rows"),
    [('"big', None, 200_000), ('"big, red', None, 1000), ('"big', ",2,pipe\n", 1000)],
)
def test_two_stray_quotes_in_an_excluded_column(opening, below, n_rows):
    rows = [f"{i % 17},{i % 5},pipe\n" for i in range(n_rows)]
    first = n_rows * 3 // 4
    rows[first], rows[n_rows * 19 // 20] = f"1,2,{opening}\n", '1,2,12"\n'
    rows[first + 1] = below or rows[first + 1]
    name = saved("x,y,note\n" + "".join(rows))
    expected = f"line {first + 2}: a stray quote"
    assert expected in refusal("fit", name, "--target", "y", "--exclude", "note")
    fitted(saved("x,y\n1,2\n2,5\n3,6\n", "few.csv"), "--save", "model.json")
    assert expected in refusal("predict", "model.json", name, "--output", "out.csv")


@pytest.mark.parametrize(
    ("order", "note"),
    [
        ("note,x,y", "Clean, quiet,\nand cheap"),
        ("x,y,note", "Rooms:\nnos. 11, 12, 14, 16\nall sold"),
        ("x,y,note", "[\n 1, 2, 3,\n 4]"),
        ("x,note,y", "Dear Al, hello\nthanks, Bo"),
    ],
)
def test_an_honest_cell_may_hold_separators_and_line_breaks(order, note):
    rows = [{"x": x, "y": 2 * x, "note": f'"{note}"' * (x == 2)} for x in A]
    name = saved(
        lines("{}", [order, *(",".join(str(r[c]) for c in order.split(",")) for r in rows)])
    )
    status, out, err = gramfit("fit", name, "--target", "y", "--exclude", "note")
    assert (status, "on 6 rows" in out) == (0, True)
    assert "span several lines in 1 row of data.csv, first at line 3" in err


def test_stray_quotes_around_short_rows():
    name = saved('x,y,note\n1,2,"a\n3,6\n4,8\n5,10"\n6,12,b\n7,14,c\n')
    assert "line 2: a stray quote" in refusal("fit", name, "--target", "y", "--exclude", "note")


@pytest.mark.parametrize(("late", "n_dropped"), [("7  15", 1), ("  7   0  14 ", 0)])
def test_a_late_run_of_spaces_is_a_gap_or_padding(late, n_dropped):
    name = saved("x b y\n" + "1 1 2\n2 0 4\n3 5 6\n" * 200 + late + "\n")
    document = fitted(name, "--missing", "drop")
    assert (document["n_rows"], document["n_dropped"]) == (601 - n_dropped, n_dropped)
    assert document["coefficients"]["x"] == pytest.approx(2)


def test_rs_escaped_quotes_and_single_columns():
    rows = ['"x" "y" "note"', '"1" 1 2 "a"', r'"2" 2 4 "12\" pipe"', '"3" 3 6 "c"']
    document = fitted(saved(lines("{}", rows)), "--features", "x", "--save", "model.json")
    assert (document["coefficients"], document["n_rows"]) == (pytest.approx({"x": 2}), 3)
    out = succeeds("predict", "model.json", saved('"x"\n"1" 5\n"2" 7\n'))
    assert list(map(float, out.split()[1:])) == pytest.approx([10, 14])


def test_an_honest_line_break_reads_where_every_feature_is_a_category():
    fitted(saved("g,y\n" + "p,1\nq,3\n" * 3), "--save", "model.json")
    honest = saved('g,note\np,"Hello,\nwell, fine"\nq,\n')
    assert succeeds("predict", "model.json", honest).split() == ["prediction", "1", "3"]
    stray = saved('g,note\np,"big\nq,12"\n')
    assert "line 2: a stray quote" in refusal("predict", "model.json", stray)


def test_padded_quotes_make_no_levels_of_their_own():
    levels = ["p", "q, z", "r"]
    rows = (f'{i},{" " * (1 + i % 2)}"{levels[i % 3]}",{i + i % 3}\n' for i in range(60))
    expected = {"x": 1, "g[q, z]": 1, "g[r]": 2}
    assert fitted(saved("x,g,y\n" + "".join(rows)))["coefficients"] == pytest.approx(expected)


def test_single_spaces_with_a_comma_in_quotes():
    name = saved('x y note\n1 2 "a"\n2 4 "b, c"\n3 6 "d"\n')
    assert fitted(name, "--features", "x")["coefficients"] == pytest.approx({"x": 2})


def test_two_single_spaces_enclose_a_gap():
    name = saved(table([*A[:5], ""], separator=" "))
    assert fitted(name, "--missing", "drop")["n_dropped"] == 1


def test_text_that_is_not_utf8_is_found_in_any_column():
    content = b"x,y,note\n" + b"1,2,p\n2,5,q\n" * 200_000 + b"3,6,caf\xe9\n"
    assert "pass --encoding" in refusal("fit", saved(content), "--target", "y", "--exclude", "note")


def test_gaps_as_a_level_beside_gaps_that_are_missing():
    alleys = ["NA", "paved", "", "gravel", "n/a", "paved", "gravel", "NA"]
    x = [1, 2, 3, 5, 8, 13, 21, "NA"]
    y = [
        2 * v + {"paved": 7, "gravel": 4}.get(g, 0)
        for v, g in zip([*x[:7], 9], alleys, strict=True)
    ]
    name = saved(table(alleys, x, y))
    assert "--gap-as-level" in refusal("fit", name, "--target", "y")
    options = ("--gap-as-level", "a", "--missing", "drop")
    document = fitted(name, *options, "--save", "model.json")
    assert document["coefficients"] == pytest.approx({"a[gravel]": 4, "a[paved]": 7, "b": 2})
    assert (document["n_rows"], document["n_dropped"]) == (7, 1)
    predictions = succeeds("predict", "model.json", name, *options).split()[1:-1]
    assert list(map(float, predictions)) == pytest.approx(y[:7])
    assert "holds numbers" in refusal("fit", name, "--target", "y", "--gap-as-level", "b")
    assert "no level for gaps" in refusal("predict", "model.json", name, "--gap-as-level", "b")


@pytest.mark.parametrize("y", [[2**k for k in range(20)], [2, 4, 6, 8, 10, 30]])
def test_growth_and_outliers_are_no_totals(y):
    content = lines("{0[0]},{0[1]}", [("a", "y"), *enumerate(y)])
    assert fitted(saved(content))["n_rows"] == len(y)


def test_what_is_passed_over_is_reported():
    err = gramfit("fit", saved("Title\n" + labelled(",,,")), "--target", "y").err
    assert all(note in err for note in ("starts at line 2", "1 empty row", "column 1 of data.csv"))


@pytest.mark.parametrize("name", ["it's.csv", "[a].csv", "*.csv", "a=1.csv.gz", "x.parquet"])
def test_a_name_is_only_a_name(name, small_pieces):
    if "*" in name and sys.platform == "win32":
        pytest.skip("Windows has no such names")
    saved(table(y=A), "a.csv")
    content = table(header=['"a""); DROP TABLE t; --"', "b'", "y"]) + lines("{}", ROWS) * 20_000
    assert terms(fitted(saved(content, name))) == pytest.approx(EXACT, rel=1e-10)


def test_several_files_are_matched_by_name():
    first = saved(table(A[:3], B[:3], Y[:3]), "1.csv")
    second = saved(table(Y[3:], A[3:], B[3:], ";", "YAB"), "2.csv")
    assert terms(fitted(first, second)) == pytest.approx(EXACT, rel=1e-12)
    wider = saved("a,b,c,y\n1,2,3,4\n", "3.csv")
    assert "3.csv has a column 'c'" in refusal("fit", first, wider, "--target", "y")
    assert "1.csv has no column 'c'" in refusal("fit", wider, first, "--target", "y")


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a small file take the ways of a large one."""
    monkeypatch.setattr("gramfit.cli.reading.text._BLOCK", 300)
    monkeypatch.setattr("gramfit.cli.reading.database._CELLS_IN_BATCH", 100_000)
    monkeypatch.setattr("gramfit.cli.fitting.MOST_CELLS_IN_MEMORY", 1000)


@pytest.fixture(scope="module")
def long_rows():
    """Enough to pass the megabyte that is read at first, with a level that comes late."""
    rng = np.random.default_rng(1)
    a, noise = rng.uniform(1000, 9000, (2, 60_000)).round(2)
    level = rng.integers(0, 2, len(a))
    level[-500::2] = 2
    y = (2 * a + 500 * level + noise).round(2)
    X = np.column_stack([np.ones(len(a)), a, level == 0, level == 1])
    rows = zip(a.tolist(), np.array(["north", "south", "east"])[level], y.tolist(), strict=True)
    return [list(row) for row in rows], np.linalg.lstsq(X, y, rcond=None)[0]


def written(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows([["a", "side", "y"], *rows])
    return text.getvalue()


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    notation=st.sampled_from([",.", ";,", "\t.", ",,"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    missing=st.sampled_from(["raise", "drop"]),
    oddity=st.sampled_from([None, [], ["", "", ""], ["  "], "thousands"]),
    place=st.integers(30, 59_999),
)
def test_every_row_is_read_once_wherever_an_oddity_lies(
    long_rows, small_pieces, notation, line_end, quoting, missing, oddity, place
):
    rows, truth = long_rows
    marks = str.maketrans(".,", ",.") if notation[1] == "," else {}
    cells = [[str(a).translate(marks), side, str(y).translate(marks)] for a, side, y in rows]
    if oddity == "thousands":
        cells[place][0] = f"{rows[place][0]:,.2f}".translate(marks)
    elif oddity is not None:
        cells.insert(place, oddity)
    content = written(cells, notation[0], lineterminator=line_end, quoting=quoting)
    content = content.replace('"  "', "  ")  # a line of spaces, not a cell of them
    document = fitted(saved(content), "--missing", missing)
    assert (document["n_rows"], document["n_dropped"]) == (len(rows), 0)
    assert list(document["coefficients"]) == ["a", "side[north]", "side[south]"]
    assert terms(document) == pytest.approx(truth, rel=1e-9)


def test_a_line_of_quoted_spaces_is_a_short_row(long_rows, small_pieces):
    rows = [*long_rows[0][:50_000], ["  "], *long_rows[0][50_000:]]
    content = written(rows, quoting=csv.QUOTE_ALL)
    assert "line 50002" in refusal("fit", saved(content), "--target", "y")


@pytest.mark.parametrize("way", ["file", "gzip", "standard input"])
@pytest.mark.parametrize("word", ["", "?", "oops"])
def test_a_stray_word_is_found_however_deep(long_rows, small_pieces, monkeypatch, way, word):
    rows = list(long_rows[0])
    rows[59_000] = [word, "north", 1]
    content = written(rows).encode()
    name = saved(gzip.compress(content, 1) if way == "gzip" else content)
    with open(name) as file:
        monkeypatch.setattr(sys, "stdin", file)
        message = refusal("fit", "-" if way == "standard input" else name, "--target", "y")
    assert "line 59002, column 'a'" in message


def test_a_deep_point_among_decimal_commas_is_no_decimal_mark(long_rows, small_pieces):
    rows, truth = long_rows
    content = written(rows, ";").replace(".", ",")
    assert "'6.5' is unlike" in refusal("fit", saved(content + "6.5;east;1"), "--target", "y")
    as_thousands = fitted(saved(content + "6.500;east;1"))
    assert terms(as_thousands) == pytest.approx(terms(fitted(saved(content + "6500;east;1"))))
    assert terms(as_thousands) != pytest.approx(truth)


def test_numbers_below_a_long_run_of_one_word_are_no_categories(small_pieces):
    content = "a,y\n" + "pending,1\n" * 200 + lines("{0}.5,{0}", range(50))
    assert "column 'a' holds both numbers and text" in refusal(
        "fit", saved(content), "--target", "y"
    )


def test_a_total_below_a_long_table(long_rows, small_pieces):
    rows, _ = long_rows
    content = written([*rows, [0, "all", round(sum(row[2] for row in rows))]])
    assert "looks like a total" in refusal("fit", saved(content), "--target", "y")


def test_a_target_is_no_position():
    assert "has no header" in refusal("fit", saved(lines("{}", ROWS)), "--target", 3)
