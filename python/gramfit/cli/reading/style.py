"""What a sample of a text file's cells tells about how to read the rest."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from .columns import Column, Rules
from .notation import (
    TRUTHS,
    currency_of,
    decimal_mark,
    holds_numbers,
    number_sql,
    truth_sql,
    without_currency,
)

_SAMPLED_VALUES = 2000
_MOST_MARKERS = 8
_PLAIN = r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?"


class Style:
    """The file's decimal mark, and the notation of each column by its position."""

    def __init__(self, rules: Rules, separator: str) -> None:
        self.mark = rules.decimal
        #: The spellings of a gap to expect. Each one slows the reading of every number a little.
        self.markers = {""}
        if rules.drop_missing:
            self.markers.update(
                text for text in ("NA", "?") if text.lower() in rules.gaps.in_numbers
            )
        self._rules, self._separator = rules, separator
        # Semicolons are the custom where 1.234 is above a thousand.
        self._doubts_points = separator == ";"
        self._truths: set[int] = set()
        self._currencies: dict[int, str] = {}
        self._ornate: set[int] = set()

    def study(self, sample: pa.Table, columns: Sequence[Column], positions: Sequence[int]) -> None:
        """Settle which of these columns are numbers, and in what notation."""
        most = max(_SAMPLED_VALUES // len(columns), 50)
        numerals = {}
        for column, j, cells in zip(columns, positions, sample.columns, strict=True):
            values = self._commonest(cells, most)
            if not values:
                continue
            if currency := currency_of(values):
                self._currencies[j] = currency
                values = Counter({without_currency(v, currency): n for v, n in values.items()})
            is_truth = 2 * sum(values[word] for word in TRUTHS) > values.total()
            column.settle("number" if is_truth or holds_numbers(values) else "category")
            if column.kind == "number" and is_truth:
                self._truths.add(j)
            elif column.kind == "number":
                numerals[j] = list(values)
        every = itertools.chain(*numerals.values())
        self.mark = self.mark or decimal_mark(every, "," if self._doubts_points else None)
        plain = re.compile(_PLAIN.replace("[.,]", f"[{self.mark or '.'}]"))
        self._ornate.update(self._truths, self._currencies)
        self._ornate.update(
            j for j, each in numerals.items() if not all(map(plain.fullmatch, each))
        )

    def is_plain(self, column: Column, position: int) -> bool:
        """Tell whether DuckDB's own conversion is likely to serve, given `mark` and `markers`."""
        doubtful = self.mark is None and self._doubts_points
        return column.kind == "number" and not doubtful and position not in self._ornate

    def sql(self, column: Column, position: int) -> str:
        """Return SQL that converts a cell which was read as text."""
        cell, gaps = f"c{position}", self._rules.gaps
        if column.kind == "category":
            return cell
        if position in self._truths:
            return truth_sql(cell, gaps)
        currency = self._currencies.get(position)
        return number_sql(cell, gaps, self.mark, self._doubts_points, currency)

    def _commonest(self, cells: pa.ChunkedArray, most: int) -> Counter[str]:
        values: Counter[str] = Counter()
        for text, count in Counter(filter(None, cells.to_numpy().tolist())).most_common():
            if (word := text.strip().lower()) not in self._rules.gaps.in_numbers:
                values[word] += count
            elif len(self.markers) < _MOST_MARKERS and not set(text) & set(self._separator + '"\n'):
                self.markers.add(text)
            if len(values) == most:
                break
        return values
