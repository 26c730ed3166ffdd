"""The levels of a column of text, gathered over every batch."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ..._arrays import Floats
from ..._layout import listed
from ..._schema import MOST_LEVELS
from .names import tidy
from .notation import TRUTHS, Gaps, is_numeral

#: The level of every gap, in a column where a gap means "none".
GAP_LEVEL = "NA"

_PLAIN_NUMBER = r"-?\d{1,15}(\.\d+)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(\w+day, )?(\d{{1,4}}[-/. ](\d\d?|{_MONTH})[-/. ]\d{{2,4}}"
    rf"|{_MONTH}\.? \d\d?, \d{{4}}|\d\d?:\d\d(:\d\d)?)(?![-/\d]).*"
)
_AMOUNT = r"[-+(]?([$€£¥₹]?) ?-?\d[\d.,' ]*\)?([$€£¥₹%°]?[^\W\d]*[²³]?(?:/\w+)?)"


class Levels:
    """Numbers the levels as they appear, and refuses text that only seems to be categories.

    Parameters
    ----------
    trusted : bool
        Whether the user has said that the column holds categories.
    known : sequence of str, optional
        A fitted model's levels, which are then the only ones, unless `allows_unseen`.
    gap_is_level : bool
        Whether a gap is the level `GAP_LEVEL`, and not a missing value.
    """

    def __init__(
        self,
        trusted: bool = False,
        known: Sequence[str] = (),
        gap_is_level: bool = False,
        allows_unseen: bool = False,
    ) -> None:
        self.trusted, self.gap_is_level, self._closed = trusted, gap_is_level, bool(known)
        self._allows_unseen = allows_unseen
        #: The order that a file's types give. Other levels follow, sorted.
        self.declared: list[str] = []
        #: Whether a file's types say that the values are text, even if they look like numbers.
        self.is_text = False
        self._labels = list(known)
        self._codes: dict[str, float] = {tidy(label): j for j, label in enumerate(known)}
        self._codes |= {label: j for j, label in enumerate(known)}
        self._lookalikes = {_skeleton(label): label for label in known}
        self._numerals: list[str] = []

    def encode(self, name: str, cells: pa.Array, gaps: Collection[str]) -> Floats:
        """Return each cell's code: NaN if it is missing, and infinity if it is refused."""
        coded = cells.fill_null("").dictionary_encode()
        before = len(self._labels)
        codes = np.array([self._code(name, text, gaps) for text in coded.dictionary.to_pylist()])
        if len(self._labels) > before and not (self.trusted or self._closed):
            self._refuse_disguises(name)
        return np.asarray(codes[coded.indices.to_numpy()], float)

    @property
    def may_take_gaps(self) -> bool:
        """Whether gaps could be a level, if the user asked for that."""
        return not self._closed or GAP_LEVEL in self._codes

    def admits(self, text: str) -> bool:
        """Tell whether text could be a level."""
        return not self._closed or tidy(text) in self._codes

    def decode(self, codes: Floats) -> pa.Array:
        """Return codes as categories: in a declared order, by value if numbers, or else as text."""
        values = [label for label in self._labels if label != GAP_LEVEL]
        numeric = all(re.fullmatch(_PLAIN_NUMBER, label) for label in values)
        labels = sorted(self._labels)
        if numeric and not self.is_text:
            labels.sort(key=lambda label: math.inf if label == GAP_LEVEL else float(label))
        places = {self._codes.get(_label(text)): i for i, text in enumerate(self.declared)}
        labels.sort(key=lambda label: places.get(self._codes[label], len(self.declared)))
        rank = {label: j for j, label in enumerate(labels)}
        ranks = np.array([*(rank[label] for label in self._labels), 0], np.int32)
        absent = np.isnan(codes)
        indices = pa.array(ranks[np.where(absent, -1, codes).astype(np.intp)], mask=absent)
        texts = pa.array(labels, pa.string())
        if self.is_text and self._numerals and not self.trusted:
            return texts.take(indices)  # the estimator has rules for numbers held as text
        return pa.DictionaryArray.from_arrays(indices, texts, ordered=True)

    def objection(self, text: str) -> str:
        """Say why a cell was refused."""
        if self._closed:
            known = listed([f"{label!r:.40}" for label in self._labels])
            return (
                f"{text!r:.60} is a level that the model has not seen. It knows {known}. Correct "
                "it, fit on data that has it, or pass --missing drop to pass over such rows"
            )
        return (
            f"{text!r:.60} looks like {self._lookalikes[_skeleton(text)]!r:.60} in another "
            "spelling. Correct it, or name the column in --categorical to keep them apart"
        )

    def _code(self, name: str, text: str, gaps: Collection[str]) -> float:
        if text in self._codes and text:
            return self._codes[text]
        label = _label(text)
        for spelling in (tidy(text), label):
            if spelling in self._codes and spelling:
                return self._codes[spelling]
        if not label or label.lower() in gaps:
            return self._code(name, GAP_LEVEL, ()) if self.gap_is_level else math.nan
        if self._closed:
            return self._as_parsed(label)
        twin = self._lookalikes.setdefault(_skeleton(label), label)
        if twin != label and not self.trusted:
            return math.inf
        if len(self._labels) == MOST_LEVELS:
            self._refuse_disguises(name)
            raise ValueError(
                f"column {name!r} has over {MOST_LEVELS:,} different values, which is too many "
                "for categories. Leave it out with --exclude"
            )
        self._codes[label] = len(self._labels)
        self._labels.append(label)
        self._numerals += [label] * is_numeral(label)
        return self._codes[label]

    def _as_parsed(self, label: str) -> float:
        """Find a level that was fitted in Python, where 007 was 7 and TRUE was True."""
        if re.fullmatch(_PLAIN_NUMBER, label):
            label = str(float(label)).removesuffix(".0")
        elif label.lower() in TRUTHS:
            label = self._lookalikes.get(label.lower(), label)
        if label not in self._codes and self._allows_unseen:
            self._codes[label] = len(self._labels)
            self._labels.append(label)
        return self._codes.get(label, math.inf)

    def _refuse_disguises(self, name: str) -> None:
        labels, numerals = self._labels, self._numerals
        dates = [label for label in labels if re.fullmatch(_DATE, label)]
        amounts = [m for label in labels if (m := re.fullmatch(_AMOUNT, label)) and any(m.groups())]
        units = [match.groups() for match in amounts]
        words = [label for label in labels if not is_numeral(label)]
        all_gaps = all(word.lower() in Gaps().in_numbers for word in words)
        if 2 * len(dates) > len(labels):
            what, remedy = f"dates or times, such as {dates[0]!r:.40}", "Convert them to numbers"
        elif len(units) > 1 and 2 * (units.count(units[0]) + len(numerals)) > len(labels):
            what, remedy = f"numbers with a unit, such as {amounts[0][0]!r:.40}", "Remove the unit"
        elif words and numerals and (all_gaps or len(numerals) >= len(words)):
            what = f"both numbers and text, such as {numerals[0]!r:.40} and {words[0]!r:.40}"
            remedy = "Make it all numbers"
        else:
            return
        raise ValueError(
            f"column {name!r} holds {what}. {remedy}, or name it in --exclude or --categorical"
        )


def _label(text: str) -> str:
    # A gap makes many programs write a whole column's 4 as 4.0.
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", tidy(text))


def _skeleton(text: str) -> str:
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")
