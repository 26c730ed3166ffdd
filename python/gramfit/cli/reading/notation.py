"""How a file writes numbers and gaps, and the SQL that reads them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from ..._data.text import (
    CURRENCIES,
    GAPS,
    GAPS_AMONG_NUMBERS,
    NUMERAL,
    SPACERS,
    grouped_digits,
    is_numeral,
)
from .database import INFINITY, NAN, literal, literals

TRUTHS = {"false": 0, "true": 1}


_OTHER_MARK = {".": ",", ",": "."}


#: 1.234 is about one in some countries, and above a thousand in others.
_AMBIGUOUS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"


class Gaps(NamedTuple):
    """The texts that stand for a missing value, in lower case."""

    in_text: frozenset[str] = GAPS
    in_numbers: frozenset[str] = GAPS_AMONG_NUMBERS
    #: The user's own. Parquet has a null, so no other text marks a gap there.
    given: frozenset[str] = frozenset()

    @classmethod
    def of(cls, markers: Sequence[str]) -> "Gaps":
        """Return the user's markers and the empty cell, or the usual ones if there are none."""
        given = frozenset(marker.strip().lower() for marker in markers)
        return cls(given | {""}, given | {""}, given) if markers else cls()

    def numbers(self, mark: str | None) -> set[Decimal]:
        """Return the markers that are numbers, such as -999, which match in any notation."""
        texts = (text.replace(mark or ".", ".") for text in self.in_numbers)
        pattern = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?"
        return {Decimal(text) for text in texts if re.fullmatch(pattern, text)}

    @property
    def has_infinity(self) -> bool:
        """Whether DuckDB would read some marker as infinite."""
        pattern = r"[-+]?(inf(inity)?|[\d.,]+e\+?\d{3,})"
        return any(re.fullmatch(pattern, text) for text in self.in_numbers)


def is_ambiguous(text: str) -> bool:
    """Tell whether a numeral's value depends on which mark is the decimal one."""
    return re.fullmatch(_AMBIGUOUS, text.strip()) is not None


def value_of(text: str, mark: str | None) -> Decimal | None:
    """Return the number that a text would be in a numeric column, if any."""
    text = without_currency(text.strip().lower(), CURRENCIES).replace("−", "-")
    if not is_numeral(text):
        return None
    mark = mark or decimal_mark([text], None) or "."
    spacers = SPACERS + _OTHER_MARK[mark]
    if not re.fullmatch(
        rf"[-+]?({grouped_digits(spacers)}|\d*)([{mark}]\d*)?(e[-+]?\d{{1,3}})?", text
    ):
        return None
    return Decimal(re.sub(f"[{spacers}]", "", text).replace(mark, "."))


def is_debit(text: str) -> bool:
    """Tell whether text is (3) or 3-, which may be −3, a footnote or a range."""
    match = re.fullmatch(r"\((.+)\)|(.+)-", text.strip(CURRENCIES + " "))
    return match is not None and is_numeral((match[1] or match[2]).strip(CURRENCIES))


def holds_numbers(counts: Mapping[str, int]) -> bool:
    """Tell whether a column with these values is numeric, whatever words have strayed into it."""
    numbers = [count for text, count in counts.items() if is_numeral(text) or is_debit(text)]
    return 2 * len(numbers) >= len(counts) or 2 * sum(numbers) >= sum(counts.values())


def currency_of(texts: Collection[str]) -> str | None:
    """Return the sign that most of these texts have before or after a number, if there is one."""
    together = "".join(texts)
    for sign in filter(together.__contains__, CURRENCIES):
        amounts = [text for text in texts if sign in text]
        if 2 * sum(is_numeral(without_currency(text, sign)) for text in amounts) > len(texts):
            return sign
    return None


def without_currency(text: str, sign: str) -> str:
    """Return an amount without its sign."""
    return re.sub(_currency_pattern(sign), r"\1\2\3", text)


def _currency_pattern(sign: str) -> str:
    # Accountants write zero as "$ -", which must not become the gap "-".
    space = "[ \u00a0\u202f]*"
    return rf"^([-+−]?)[{sign}]{space}([-+−]?\d)|(\d){space}[{sign}]$"


def decimal_mark(numerals: Iterable[str], likely: str | None) -> str | None:
    """Return the mark that most numerals show to be the decimal one, if enough do.

    The `likely` mark needs no evidence, so long as the other is nowhere to be seen.
    """
    clear: Counter[str] = Counter()
    doubtful: Counter[str] = Counter()
    for text in numerals:
        if is_ambiguous(text):
            doubtful[text[-4]] += 1
        elif (match := re.fullmatch(NUMERAL, text)) and match[1] and text.count(match[1]) == 1:
            clear[match[1]] += 1
    if likely and {*clear, *doubtful} == {likely}:
        return likely
    mark = max(".,", key=clear.__getitem__)
    # A slip or two must not make the file's other numbers a thousand times as large.
    return mark if clear[mark] >= min(max(doubtful[_OTHER_MARK[mark]], 1), 3) else None


class Notation(NamedTuple):
    """How a column writes its numbers."""

    #: While the decimal mark is unknown, a point is taken for it, but 1,234 is not read.
    mark: str | None
    #: Whether 1.234 is then not read either.
    doubts_points: bool = False
    currency: str | None = None
    #: Whether a cell may be 1_2 or +-5, which DuckDB would take for a number.
    has_false_numerals: bool = True

    def value_sql(self, cell: str, gaps: Gaps) -> str:
        """Return SQL for a text cell's value: NaN if missing, and infinity if it is no number."""
        is_gap = is_gap_sql(cell, gaps)
        plain = self._cast(cell, self.has_false_numerals)
        ornate = self._cast(self._without_ornament(cell), guarded=True)
        value = f"coalesce({plain}, if({is_gap}, {NAN}, {ornate}), {INFINITY})"
        if self.mark is None and self.doubts_points:
            ambiguous = f"regexp_full_match({self._trimmed(cell)}, {literal(_AMBIGUOUS)})"
            value = f"if({ambiguous}, if({is_gap}, {NAN}, {INFINITY}), {value})"
        return f"if({is_gap}, {NAN}, {value})" if gaps.has_infinity else value

    def digits_sql(self, cell: str) -> str:
        """Return SQL for a text cell as a plain numeral: bare digits, if it is an integer."""
        decoration = literal(rf"^\+|[{self.mark or '.'}]0*$")
        bare = f"regexp_replace({self._without_ornament(cell)}, {decoration}, '', 'g')"
        return f"if(regexp_full_match({cell}, '-?[0-9]+'), {cell}, replace({bare}, ',', '.'))"

    def _trimmed(self, cell: str) -> str:
        text = f"replace(trim({cell}), '−', '-')"
        if self.currency is None:
            return text
        return rf"regexp_replace({text}, {literal(_currency_pattern(self.currency))}, '\1\2\3')"

    def _without_ornament(self, cell: str) -> str:
        text = self._trimmed(cell)
        spacers = SPACERS + (_OTHER_MARK[self.mark] if self.mark else "")
        grouped = literal(rf"[-+]?{grouped_digits(spacers)}([{self.mark or '.'}]\d*)?")
        bare = f"regexp_replace({text}, {literal(f'[{spacers}]')}, '', 'g')"
        return f"if(regexp_full_match({text}, {grouped}), {bare}, {text})"

    def _cast(self, text: str, guarded: bool) -> str:
        """Return SQL for a plain number, or null. Unless `guarded`, 1_2 and +-5 are numbers."""
        pointed = f"replace(replace({text}, '.', '!'), ',', '.')" if self.mark == "," else text
        value = f"TRY_CAST({pointed} AS DOUBLE)"
        if guarded:
            return f"if(contains({text}, '_') OR contains({text}, '+-'), NULL, {value})"
        return value


def truth_sql(cell: str, gaps: Gaps) -> str:
    """Return SQL as `Notation.value_sql` does, for a column of true and false."""
    word = f"lower(trim({cell}))"
    cases = " ".join(f"WHEN {word} IN ('{text}', '{n}') THEN {n}" for text, n in TRUTHS.items())
    return f"CASE {cases} WHEN {is_gap_sql(cell, gaps)} THEN {NAN} ELSE {INFINITY} END"


def is_gap_sql(cell: str, gaps: Gaps) -> str:
    """Return SQL that tells whether a text cell marks a missing value."""
    return f"({cell} IS NULL OR lower(trim({cell})) IN {literals(sorted(gaps.in_numbers))})"
