"""How a file writes numbers and gaps, and the SQL that reads them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..._schema import is_number
from .database import INFINITY, NAN, literal, literals

TRUTHS = {"false": 0, "true": 1}

_GAPS = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))
# Among words, these could be levels.
_GAPS_AMONG_NUMBERS = _GAPS | {"-", "--", "–", "—", ".", "none", "missing", "#div/0!", "#value!"}

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'\u2019"
#: 1.234 is about one in some countries, and above a thousand in others.
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


class Gaps(NamedTuple):
    """The texts that stand for a missing value, in lower case."""

    in_text: frozenset[str] = _GAPS
    in_numbers: frozenset[str] = _GAPS_AMONG_NUMBERS

    @classmethod
    def of(cls, markers: Sequence[str]) -> "Gaps":
        """Return the user's markers and the empty cell, or the usual ones if there are none."""
        given = frozenset(("", *(marker.strip().lower() for marker in markers)))
        return cls(given, given) if markers else cls()

    @property
    def codes(self) -> list[float]:
        """The markers that are numbers, such as -999."""
        return [float(text) for text in self.in_numbers if re.fullmatch(r"-?\d+(\.\d+)?", text)]


def is_numeral(text: str) -> bool:
    """Tell whether text is a number in anyone's notation."""
    return is_number(re.sub(rf"(?<=\d)[{_SPACERS}](?=\d{{3}})", "", text))


def is_ambiguous(text: str) -> bool:
    """Tell whether a numeral's value depends on which mark is the decimal one."""
    return re.fullmatch(_AMBIGUOUS, text.strip()) is not None


def holds_numbers(counts: Mapping[str, int]) -> bool:
    """Tell whether a column with these values is numeric, whatever words have strayed into it."""
    numbers = [count for text, count in counts.items() if is_numeral(text)]
    return 2 * len(numbers) >= len(counts) or 2 * sum(numbers) >= sum(counts.values())


def decimal_mark(numerals: Iterable[str]) -> str | None:
    """Return the mark that most numerals show to be the decimal one, if any do."""
    shape = re.compile(rf"[-+]?(?:\d{{1,3}}(?:[.,{_SPACERS}]\d{{3}})+|\d*)([.,])\d+(?:e[-+]?\d+)?")
    marks = [
        match[1]
        for text in numerals
        if (match := shape.fullmatch(text)) and text.count(match[1]) == 1 and not is_ambiguous(text)
    ]
    return max(".,", key=marks.count) if marks else None


def number_sql(cell: str, gaps: Gaps, mark: str | None, doubt_points: bool = False) -> str:
    """Return SQL for a text cell's value: NaN if it is missing, and infinity if it is no number.

    While the decimal `mark` is unknown, a point is taken for it, but 1,234 is not read; nor is
    1.234, if `doubt_points`.
    """
    point = mark or "."
    spacers = _SPACERS + (_OTHER_MARK[mark] if mark else "")
    grouped = literal(rf"[-+]?[1-9]\d{{0,2}}([{spacers}]\d{{3}})+([{point}]\d*)?")
    bare = f"regexp_replace({cell}, {literal(f'[{spacers}]')}, '', 'g')"

    def cast(text: str) -> str:
        pointed = text if point == "." else f"translate({text}, ',.', '.,')"
        return f"TRY_CAST({pointed} AS DOUBLE)"

    value = (
        f"coalesce({cast(cell)}, CASE WHEN {_is_gap(cell, gaps)} THEN {NAN} "
        f"WHEN regexp_full_match(trim({cell}), {grouped}) THEN {cast(bare)} "
        f"ELSE {cast(f'trim({cell})')} END, {INFINITY})"
    )
    if mark is None and doubt_points:
        return f"if(regexp_full_match(trim({cell}), {literal(_AMBIGUOUS)}), {INFINITY}, {value})"
    return value


def truth_sql(cell: str, gaps: Gaps) -> str:
    """Return SQL as `number_sql` does, for a column of true and false."""
    word = f"lower(trim({cell}))"
    cases = " ".join(f"WHEN {word} IN ('{text}', '{n}') THEN {n}" for text, n in TRUTHS.items())
    return f"CASE {cases} WHEN {_is_gap(cell, gaps)} THEN {NAN} ELSE {INFINITY} END"


def _is_gap(cell: str, gaps: Gaps) -> str:
    return f"({cell} IS NULL OR lower(trim({cell})) IN {literals(sorted(gaps.in_numbers))})"
