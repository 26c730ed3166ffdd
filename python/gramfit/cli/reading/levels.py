"""The levels of a column of text, gathered over every batch."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ..._data import Floats
from ..._data.schema import MOST_STREAMED_LEVELS, Categories
from ..._data.text import GAPS_AMONG_NUMBERS, is_date, is_numeral, unit_of
from ..._output.layout import listed
from .names import tidy
from .notation import TRUTHS

#: The level of every gap, in a column where a gap means "none".
GAP_LEVEL = "NA"

_PLAIN_NUMBER = r"-?\d{1,15}(\.\d+)?"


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
        self._codes: dict[str, float] = {label: j for j, label in enumerate(known)}
        self._tidied = {tidy(label): label for label in known}
        self._lookalikes = {_skeleton(label): label for label in known}
        self._numerals: list[str] = []

    def encode(
        self, name: str, cells: pa.Array, is_gap: Callable[[str], bool], verbatim: bool
    ) -> Floats:
        """Return each cell's code: NaN if it is missing, and infinity if it is refused.

        `is_gap` takes tidy text in lower case. `verbatim` text is left for the estimator to judge.
        """
        coded = cells.dictionary_encode(null_encoding="encode")
        before, texts = len(self._labels), coded.dictionary.to_pylist()
        codes = np.array([self._code(name, text, is_gap, verbatim) for text in texts])
        if len(self._labels) > before and not (self.trusted or self._closed or verbatim):
            self._refuse_disguises(name)
        return np.asarray(codes[coded.indices.to_numpy()], float)

    @property
    def may_take_gaps(self) -> bool:
        """Whether gaps could be a level, if the user asked for that."""
        return not self._closed or GAP_LEVEL in self._codes

    def admits(self, text: str) -> bool | None:
        """Tell whether text is one of a model's levels. None means that the levels are open."""
        return tidy(text) in self._tidied if self._closed else None

    def decode(self, codes: Floats) -> pa.Array:
        """Return codes as categories: in a declared order, by value if numbers, or else as text."""
        values = [label for label in self._labels if label != GAP_LEVEL]
        numeric = all(re.fullmatch(_PLAIN_NUMBER, label) for label in values)
        labels = sorted(self._labels)
        if numeric and not self.is_text:
            labels.sort(key=lambda label: math.inf if label == GAP_LEVEL else float(label))
        places = {self._codes.get(text): i for i, text in enumerate(self.declared)}
        labels.sort(key=lambda label: places.get(self._codes[label], len(self.declared)))
        rank = {label: j for j, label in enumerate(labels)}
        ranks = np.array([*(rank[label] for label in self._labels), 0], np.int32)
        absent = np.isnan(codes)
        indices = pa.array(ranks[np.where(absent, -1, codes).astype(np.intp)], mask=absent)
        texts = pa.array(labels, pa.string())
        is_plain_text = self.is_text and not (self.trusted or self._closed)
        if is_plain_text and (self._numerals or Categories(tuple(labels), "text").disguise()):
            return texts.take(indices)  # the estimator has rules for numbers and dates held as text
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

    def _code(
        self, name: str, text: str | None, is_gap: Callable[[str], bool], verbatim: bool
    ) -> float:
        if text and text in self._codes:
            return self._codes[text]
        if text is None or not (verbatim or tidy(text)):
            return self._gap(name)
        label = text if verbatim else _label(text)
        for spelling in (
            [text] if verbatim else [self._tidied.get(s, s) for s in (tidy(text), label)]
        ):
            if spelling in self._codes:
                return self._codes[spelling]
        if is_gap(tidy(text).lower()) or is_gap(label.lower()):
            return self._gap(name)
        if self._closed:
            return self._among_known(label if verbatim else self._as_parsed(label))
        twin = self._lookalikes.setdefault(_skeleton(label), label)
        if twin != label and not (self.trusted or verbatim):
            return math.inf
        if len(self._labels) == MOST_STREAMED_LEVELS:
            self._refuse_disguises(name)
            raise ValueError(
                f"column {name!r} has over {MOST_STREAMED_LEVELS:,} different values, which is too "
                "many for categories. Leave it out with --exclude"
            )
        self._codes[label] = len(self._labels)
        self._labels.append(label)
        self._numerals += [label] * is_numeral(label)
        return self._codes[label]

    def _gap(self, name: str) -> float:
        return (
            self._code(name, GAP_LEVEL, lambda _: False, False) if self.gap_is_level else math.nan
        )

    def _as_parsed(self, label: str) -> str:
        """Find a level that was fitted in Python, where 007 was 7 and TRUE was True."""
        if re.fullmatch(_PLAIN_NUMBER, label):
            return str(float(label)).removesuffix(".0")
        return self._lookalikes.get(label.lower(), label) if label.lower() in TRUTHS else label

    def _among_known(self, label: str) -> float:
        if label not in self._codes and self._allows_unseen:
            self._codes[label] = len(self._labels)
            self._labels.append(label)
        return self._codes.get(label, math.inf)

    def _refuse_disguises(self, name: str) -> None:
        labels, numerals = self._labels, self._numerals
        dates = list(filter(is_date, labels))
        amounts = list(filter(unit_of, labels))
        units = list(map(unit_of, amounts))
        words = [label for label in labels if not is_numeral(label)]
        all_gaps = all(word.lower() in GAPS_AMONG_NUMBERS for word in words)
        if 2 * len(dates) > len(labels):
            what, remedy = f"dates or times, such as {dates[0]!r:.40}", "Convert them to numbers"
        elif len(units) > 1 and 2 * (units.count(units[0]) + len(numerals)) > len(labels):
            what, remedy = f"numbers with a unit, such as {amounts[0]!r:.40}", "Remove the unit"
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
