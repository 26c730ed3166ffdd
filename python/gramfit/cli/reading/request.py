"""What each command wants from its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .columns import Column
from .levels import GAP_LEVEL, Levels
from .names import Header, loosely


@dataclass(frozen=True)
class Regression:
    """The features, then the target, then any weights."""

    target: str
    features: Sequence[str]
    exclude: Sequence[str]
    categorical: Sequence[str]
    gap_as_level: Sequence[str]
    weights: str | None
    wants_lines: bool = False
    #: Columns that group or order the rows. They are not features unless they are named as such.
    ids: Sequence[str] = ()
    #: Whether a formula wants every column, besides the `features`; None if there is no formula.
    has_dot: bool | None = None
    #: Columns that a formula names only to take them out. They are not read.
    removed: Sequence[str] = ()
    #: Whether a formula compares the target with text.
    text_target: bool = False

    keeps_empty_rows = False

    @property
    def takes_rest(self) -> bool:
        """Whether the columns that nothing names are wanted."""
        return not self.features if self.has_dot is None else self.has_dot

    @property
    def landmarks(self) -> Sequence[str]:
        """Names by which to know the header."""
        return [self.target]

    def columns(self, header: Header) -> list[Column]:
        """Choose the columns, from the first file's header."""
        names, target = list(header.names), header.find(self.target)
        if self.has_dot is not None:  # a formula finds its columns under its own spelling
            for name in filter(header.__contains__, (self.target, *self.features)):
                names[header.find(name)] = name
        others = {
            target: Column(
                names[target], "category" if self.text_target else "number", role="target"
            )
        }
        if self.weights is not None:
            if (weights := header.find(self.weights)) == target:
                raise ValueError(f"{names[target]!r} is the target, so it cannot be the weights")
            others[weights] = Column(names[weights], "number", role="weights")
        chosen = header.find_all(self.features)
        excluded = {*header.find_all(self.exclude), *map(header.find, self.removed)}
        categorical, with_gaps = map(header.find_all, (self.categorical, self.gap_as_level))
        if self.features and not chosen:
            raise ValueError("--features is empty. Name some columns, or leave the option out")
        for j in others.keys() & {*chosen, *categorical}:
            raise ValueError(
                f"{names[j]!r} is the {others[j].role}; take it out of --features and --categorical"
            )
        passed_over = others.keys() | {*header.index, *map(header.find, self.ids)}.difference(
            categorical, with_gaps
        )
        if self.takes_rest:
            rest = (j for j, name in enumerate(names) if name and j not in passed_over)
            chosen = sorted({*chosen, *rest})
        if not (chosen := [j for j in chosen if j not in excluded]) and self.has_dot is None:
            raise ValueError(f"no column is left to predict {names[target]!r} from")
        for option, named in (("--categorical", categorical), ("--gap-as-level", with_gaps)):
            for j in set(named) - {
                *chosen,
                *map(header.find, self.ids if named is categorical else ()),
            }:
                raise ValueError(f"{names[j]!r} is in {option}, but is not among the features")
        features = [
            Column(
                names[j],
                "category" if j in categorical else None,
                Levels(trusted=j in categorical, gap_is_level=j in with_gaps),
            )
            for j in chosen
        ]
        return [*features, *others.values()]

    def trusts(self, name: str) -> bool:
        """Tell whether the user has vouched for a column's spellings."""
        named = (part for text in self.categorical for part in (text, *text.split(",")))
        return loosely(name) in map(loosely, named)

    def as_text(self, header: Header, columns: Sequence[Column]) -> list[str]:
        """Return the names of the columns whose cells are wanted as they are written."""
        read = {column.name for column in columns}
        return [name for name in self.ids if name not in read]

    def unused(self, header: Header, positions: Sequence[int]) -> list[int]:
        """Return the columns that the user would expect to be read, but which are not."""
        if not self.takes_rest:
            return []
        accounted = {
            *positions,
            *header.margins,
            *header.find_all([*self.exclude, *self.removed, *self.ids], if_present=True),
        }
        return [j for j in range(len(header.names)) if j not in accounted]


@dataclass(frozen=True)
class Prediction:
    """A fitted model's columns."""

    landmarks: Sequence[str]
    categories: Mapping[str, Sequence[str]]
    gap_as_level: Sequence[str]
    #: Whether a level that the model has not seen is passed on to it.
    allows_unseen: bool
    #: Columns to copy to the output, as an option lists them; and the model's columns of ids.
    keep: Sequence[str] = ()
    ids: Sequence[str] = ()

    wants_lines = False
    #: A row of bare separators holds its place in the output.
    keeps_empty_rows = True

    def columns(self, header: Header) -> list[Column]:
        """See `Regression.columns`."""
        model = Header(self.landmarks, "the model")
        with_gaps = [self.landmarks[j] for j in model.find_all(self.gap_as_level)]
        for name in with_gaps:
            if GAP_LEVEL not in self.categories.get(name, ()):
                raise ValueError(
                    f"the model has no level for gaps in {name!r}. Fit it with --gap-as-level"
                )
        return [
            Column(
                name,
                "category",
                Levels(False, self.categories[name], name in with_gaps, self.allows_unseen),
            )
            if name in self.categories
            else Column(name, "number")
            for name in self.landmarks
        ]

    def as_text(self, header: Header, columns: Sequence[Column]) -> list[str]:
        """Return the columns to keep, and then the ids."""
        return [*(header.names[j] for j in header.find_all(self.keep)), *self.ids]

    def unused(self, header: Header, positions: Sequence[int]) -> list[int]:
        """Return nothing: a file may have any other columns."""
        return []


Request = Regression | Prediction
