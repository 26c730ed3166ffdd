"""How a file writes numbers and gaps, and the SQL that reads them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .database import INFINITY, NAN, literal, literals

TRUTHS = {"false": 0, "true": 1}

_GAPS = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))
# Among words, these could be levels.
_GAPS_AMONG_NUMBERS = _GAPS | {"-", "--", "–", "—", ".", "none", "missing", "#div/0!", "#value!"}

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'\u2019"
CURRENCIES = "$€£¥₹"
#: 1.234 is about one in some countries, and above a thousand in others.
_AMBIGUOUS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"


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


def _whole_part(spacers: str) -> str:
    """Return the pattern of digits in groups: of three, or as in India."""
    return rf"[1-9]\d{{0,2}}(?:[{spacers}]\d{{2,3}})*[{spacers}]\d{{3}}"


_NUMERAL = (
    rf"[-+−]?(?:{_whole_part('.,' + _SPACERS)}|\d+|(?=[.,]\d))(?:([.,])\d*)?(?:[eE][-+]?\d+)?"
)


def is_numeral(text: str) -> bool:
    """Tell whether text is a number in anyone's notation."""
    return re.fullmatch(_NUMERAL, text.strip()) is not None


def is_ambiguous(text: str) -> bool:
    """Tell whether a numeral's value depends on which mark is the decimal one."""
    return re.fullmatch(_AMBIGUOUS, text.strip()) is not None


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
        elif (match := re.fullmatch(_NUMERAL, text)) and match[1] and text.count(match[1]) == 1:
            clear[match[1]] += 1
    if likely and {*clear, *doubtful} == {likely}:
        return likely
    mark = max(".,", key=clear.__getitem__)
    # A slip or two must not make the file's other numbers a thousand times as large.
    return mark if clear[mark] >= min(max(doubtful[_OTHER_MARK[mark]], 1), 3) else None


def number_sql(
    cell: str, gaps: Gaps, mark: str | None, doubt_points: bool = False, currency: str | None = None
) -> str:
    """Return SQL for a text cell's value: NaN if it is missing, and infinity if it is no number.

    While the decimal `mark` is unknown, a point is taken for it, but 1,234 is not read; nor is
    1.234, if `doubt_points`.
    """
    point = mark or "."
    spacers = _SPACERS + (_OTHER_MARK[mark] if mark else "")
    tidied = f"replace(trim({cell}), '−', '-')"
    if currency:
        tidied = rf"regexp_replace({tidied}, {literal(_currency_pattern(currency))}, '\1\2\3')"
    grouped = literal(rf"[-+]?{_whole_part(spacers)}([{point}]\d*)?")
    bare = f"regexp_replace({tidied}, {literal(f'[{spacers}]')}, '', 'g')"

    def cast(text: str) -> str:
        pointed = text if point == "." else f"replace(replace({text}, '.', '!'), ',', '.')"
        return f"TRY_CAST({pointed} AS DOUBLE)"

    value = (
        f"coalesce({cast(cell)}, CASE WHEN {_is_gap(cell, gaps)} THEN {NAN} ELSE "
        f"{cast(f'if(regexp_full_match({tidied}, {grouped}), {bare}, {tidied})')} END, {INFINITY})"
    )
    if mark is None and doubt_points:
        return f"if(regexp_full_match({tidied}, {literal(_AMBIGUOUS)}), {INFINITY}, {value})"
    return value


def truth_sql(cell: str, gaps: Gaps) -> str:
    """Return SQL as `number_sql` does, for a column of true and false."""
    word = f"lower(trim({cell}))"
    cases = " ".join(f"WHEN {word} IN ('{text}', '{n}') THEN {n}" for text, n in TRUTHS.items())
    return f"CASE {cases} WHEN {_is_gap(cell, gaps)} THEN {NAN} ELSE {INFINITY} END"


def _is_gap(cell: str, gaps: Gaps) -> str:
    return f"({cell} IS NULL OR lower(trim({cell})) IN {literals(sorted(gaps.in_numbers))})"
