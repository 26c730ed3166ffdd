"""Tables in LaTeX and Markdown, in which names stay text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .layout import Estimate, Table, printable

_LATEX = str.maketrans(
    {
        **{c: f"\\{c}" for c in "{}$&#_%"},
        # Braces keep these from ligatures, from babel, and from the line break before them.
        **{c: f"{{{c}}}" for c in "[]*-`'"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "²": "$^2$",
    }
)


def _latex(cell: str) -> str:
    if not isinstance(cell, Estimate):
        return printable(cell).translate(_LATEX)
    number = cell.rstrip("*")
    stars = cell[len(number) :]
    if "-" in number or "e" in number:
        number = "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", number) + "$"
    return number + (stars and f"\\rlap{{$^{{{stars}}}$}}")


def latex_table(table: Table, legend: str) -> str:
    """Return a table whose first column is its labels, with a line of small print below."""
    count = len(table.header)
    lines = [" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows)]
    for row in sorted(set(table.rules), reverse=True):
        lines.insert(row + 1, r"\hline")
    space = r"@{\hspace{1.8em}}"  # for the stars, which take no width of their own
    # Each sentence has its own line, so that the last column is not stretched to hold them.
    notes = [
        rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex(sentence)}}} \\"
        for sentence in re.split(r"(?<=\.) ", legend)
        if sentence
    ]
    begin = rf"\begin{{tabular}}{{l{f'c{space}' * (count - 1)}}}"
    return "\n".join(
        [begin, r"\hline\hline", *lines, r"\hline\hline", *notes, r"\end{tabular}", ""]
    )


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$^@]|(?<=www)\.|:(?=//)", r"\\\g<0>", printable(text))


def markdown_table(table: Table, legend: str) -> str:
    """Return a table whose first column is its labels, with a paragraph below."""
    header, *rows = ([_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *(":" + "-" * (width - 2) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(str.ljust, cells, widths))} |\n"

    return "".join(map(line, (header, rule, *rows))) + (legend and f"\n{_markdown(legend)}\n")
