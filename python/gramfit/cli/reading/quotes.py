"""Two stray quotes, such as ditto marks, make valid CSV: one cell, with rows inside it."""

from collections.abc import Callable, Mapping


def stray_quote(file: str, line: int) -> ValueError:
    """Return the error to show."""
    return ValueError(
        f"{file}, line {line}: a stray quote takes in the rows below it. Remove the quote; or, if "
        "this is one cell, its line breaks"
    )


def holds_rows(
    cell: str,
    position: int,
    width: int,
    separator: str,
    suits: Mapping[int, Callable[[str], bool]],
) -> bool:
    """Tell whether a cell's lines would be two or more rows of the table, but for its quotes.

    An honest cell gives one such line at most: its first or last, with the cells that stand beside
    it. `suits` tells, for some positions, whether a text could be that column's value.
    """
    if cell.count(separator) < width - 1:
        return False
    n_rows = 0
    for line in (separator * position + cell + separator * (width - 1 - position)).splitlines():
        cells = line.split(separator)
        # Separators within the text push the columns after it to the right.
        extra = len(cells) - width
        n_rows += extra >= 0 and all(
            suit(cells[j]) or suit(cells[j + extra]) for j, suit in suits.items()
        )
        if n_rows == 2:
            return True
    return False
