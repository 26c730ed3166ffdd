"""Recognising numbers, amounts, dates and missing values in text, for frames and for files."""

import re

#: What stands for a missing value, in lower case.
GAPS = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))
#: In a column of words, the additional ones could be levels.
GAPS_AMONG_NUMBERS = GAPS | {"-", "--", "–", "—", ".", "none", "missing", "#div/0!", "#value!"}

CURRENCIES = "$€£¥₹"
#: What may separate groups of digits, besides a point or a comma.
SPACERS = " \u00a0\u202f'\u2019"


def grouped_digits(spacers: str) -> str:
    """Return the pattern of digits in groups: of three, or as in India."""
    return rf"[1-9]\d{{0,2}}(?:[{spacers}]\d{{2,3}})*[{spacers}]\d{{3}}"


# Compiled on first use, by re's own cache.
NUMERAL = (
    rf"[-+−]?(?:{grouped_digits('.,' + SPACERS)}|\d+|(?=[.,]\d))(?:([.,])\d*)?(?:[eE][-+]?\d+)?"
)
_AMOUNT = (
    rf"[-+(]?([{CURRENCIES}]?) ?-?\d[\d.,{SPACERS}]*\)?([{CURRENCIES}%°]?[^\W\d]*[²³]?(?:/\w+)?)"
)
_YEAR = r"(1[89]|2[01])\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = (
    rf"{_YEAR}[-/. ]\d\d?[-/. ]\d\d?",  # 2020-01-05
    rf"\d\d?[-/. ]\d\d?[-/. ]{_YEAR}",  # 5.1.2020
    r"\d\d?/\d\d?/\d\d|[0-3]\d[-.][01]\d[-.]\d\d",  # 5/1/20 or 05.01.20, but not the version 1.2.10
    rf"\d{{1,4}}[-/. ]{_MONTH}[-/. ]\d{{2,4}}",  # 5-Jan-20
    rf"{_MONTH}\.? \d\d?, \d{{4}}",  # Jan 5, 2020
    r"\d\d?:\d\d(:\d\d)?",  # 9:30
)
_DATE = rf"(\w+day, )?({'|'.join(_DATES)})(?![-/\d]).*"


def is_numeral(text: str) -> bool:
    """Tell whether text is a number, with either decimal mark and any grouping of digits."""
    return re.fullmatch(NUMERAL, text.strip()) is not None


def is_whole_number(text: str) -> bool:
    """Tell whether text is bare digits, or those with the ".0" that a float column adds."""
    return re.fullmatch(r"[-+]?\d+(\.0)?", text.strip()) is not None


def is_date(text: str) -> bool:
    """Tell whether text is a date or a time of day."""
    return re.fullmatch(_DATE, text.strip()) is not None


def unit_of(text: str) -> str | None:
    """Return an amount's unit, such as "$" or "kg": "" for a bare number, None for other text."""
    if is_numeral(text):
        return ""
    match = re.fullmatch(_AMOUNT, text.strip())
    return match[1] + match[2] if match else None
