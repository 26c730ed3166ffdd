"""What a sample of a text file's cells tells about how to read the rest."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from ..._data.text import CURRENCIES, is_numeral
from .columns import Column, Rules
from .notation import (
    TRUTHS,
    Notation,
    currency_of,
    decimal_mark,
    holds_numbers,
    truth_sql,
    value_of,
    without_currency,
)
from .quotes import ValueTest

_SAMPLED_VALUES = 2000
_PLAIN = r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?"
#: Sixteen digits before any fraction, or an exponent that makes as many.
_LONG = r"^[-+−]?[1-9]([ ,']?\d){15}|e\+?0?(1[5-9]|[2-9]\d|\d{3})$"


class Style:
    """The file's decimal mark, and the notation of each column by its position."""

    def __init__(self, rules: Rules, separator: str) -> None:
        self.mark = rules.decimal
        self.has_false_numerals = True
        #: The columns whose integers a double may round.
        self.long_numbers: set[int] = set()
        self._gaps = rules.gaps
        # Semicolons are the custom where 1.234 is above a thousand.
        self._doubts_points = separator == ";"
        self._truths: set[int] = set()
        self._currencies: dict[int, str] = {}
        self._ornate: set[int] = set()

    def study(self, sample: pa.RecordBatch, columns: Mapping[int, Column]) -> None:
        """Settle which of these columns are numbers, and in what notation."""
        most = max(_SAMPLED_VALUES // len(columns), 50)
        numerals = {}
        for j, column in columns.items():
            values, has_gaps = self._commonest(sample[f"c{j}"], most)
            if has_gaps:
                self._ornate.add(j)
            if not values:
                continue
            if currency := currency_of(values):
                self._currencies[j] = currency
                values = Counter({without_currency(v, currency): n for v, n in values.items()})
            is_truth = 2 * sum(values[word] for word in TRUTHS) > values.total()
            unmarked = {v: n for v, n in values.items() if not self._is_marker(v)}
            column.settle("number" if is_truth or holds_numbers(unmarked) else "category")
            if column.kind == "number" and is_truth:
                self._truths.add(j)
            elif column.kind == "number":
                numerals[j] = list(values)
        every = itertools.chain(*numerals.values())
        self.mark = self.mark or decimal_mark(every, "," if self._doubts_points else None)
        plain = re.compile(_PLAIN.replace("[.,]", f"[{self.mark or '.'}]"))
        for j, texts in numerals.items():
            if re.search(_LONG, "\n".join(texts), re.MULTILINE):
                self.long_numbers.add(j)
            if not all(map(plain.fullmatch, texts)):
                self._ornate.add(j)
        self._ornate.update(self._truths, self._currencies, self.long_numbers)

    def is_plain(self, column: Column, position: int) -> bool:
        """Tell whether DuckDB's own conversion is likely to work, and to give what `sql` does."""
        doubtful = self.mark is None and self._doubts_points
        misread = doubtful or self.has_false_numerals or self._gaps.has_infinity
        return column.kind == "number" and not misread and position not in self._ornate

    def sql(self, column: Column, position: int) -> str:
        """Return SQL that converts a cell which was read as text."""
        cell = f"c{position}"
        if column.kind == "category":
            return cell
        if position in self._truths:
            return truth_sql(cell, self._gaps)
        return self._notation(position).value_sql(cell, self._gaps)

    def digits_sql(self, position: int) -> str:
        """Return SQL for a cell as a plain numeral."""
        return self._notation(position).digits_sql(f"c{position}")

    def value_test(self, column: Column) -> ValueTest:
        """Return a rough test of whether a text is one of a column's values."""

        def test(text: str) -> bool | None:
            if (word := text.strip().lower()) in self._gaps.in_numbers:
                return None
            if column.kind == "category":
                return column.levels.admits(text)
            return word in TRUTHS or is_numeral(re.sub(f"[{CURRENCIES}]", "", word))

        return test

    def _is_marker(self, text: str) -> bool:
        return bool(self._gaps.given) and value_of(text, self.mark) in self._gaps.numbers(self.mark)

    def _notation(self, position: int) -> Notation:
        currency = self._currencies.get(position)
        return Notation(self.mark, self._doubts_points, currency, self.has_false_numerals)

    def _commonest(self, cells: pa.Array, most: int) -> tuple[Counter[str], bool]:
        """Count the commonest values that are not gaps, and tell whether there are gaps."""
        counts = Counter(cells.to_numpy(zero_copy_only=False).tolist())
        values: Counter[str] = Counter()
        has_gaps = "" in counts
        for text, count in counts.most_common():
            if (word := (text or "").strip().lower()) in self._gaps.in_numbers:
                has_gaps = True
            else:
                values[word] += count
            if len(values) == most:
                break
        return values, has_gaps
