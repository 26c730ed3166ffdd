"""Two stray quotes, such as ditto marks, make valid CSV: one cell, with rows inside it."""

from collections.abc import Callable, Mapping

#: Tells whether a text is one of a column's values. None is no evidence, as of a gap.
ValueTest = Callable[[str], bool | None]


def stray_quote(file: str, line: int) -> ValueError:
    """Return the error to show."""
    return ValueError(
        f"{file}, line {line}: a stray quote takes in the rows below it. Remove the quote; or, if "
        "this is one cell, its line breaks"
    )


def holds_rows(
    cell: str, position: int, width: int, separator: str, tests: Mapping[int, ValueTest]
) -> bool:
    """Tell whether a cell's lines would be rows of the table, but for its quotes.

    They are taken for rows if its first line would finish one and its last would begin one, or if
    two lines between would be rows. `tests` has those of the columns that are read, by position.
    """
    if cell.count(separator) < width - 1:
        return False
    lines = (separator * position + cell + separator * (width - 1 - position)).split("\n")
    first, *between, last = (line.split(separator) for line in lines)

    def are_values(*rows: list[str]) -> bool:
        # Separators within the text push the columns after it to the right.
        verdicts = {
            test(row[j + (j > position) * max(len(row) - width, 0)])
            for row in rows
            for j, test in tests.items()
            if j != position
        }
        return True in verdicts and False not in verdicts

    if min(len(first), len(last)) >= width and are_values(first, last):
        return True
    return sum(len(row) > max(tests) and are_values(row) for row in between) >= 2
