"""What each command wants from its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .columns import Column
from .levels import Levels
from .names import Header


@dataclass(frozen=True)
class Regression:
    """The features, then the target, then any weights."""

    target: str
    features: Sequence[str]
    exclude: Sequence[str]
    categorical: Sequence[str]
    weights: str | None
    wants_lines: bool = False

    keeps_empty_rows = False

    @property
    def landmarks(self) -> Sequence[str]:
        """Names by which to know the header."""
        return [self.target]

    def columns(self, header: Header) -> list[Column]:
        """Choose the columns, from the first file's header."""
        names, target = header.names, header.find(self.target)
        others = {target: Column(names[target], "number", role="target")}
        if self.weights is not None:
            if (weights := header.find(self.weights)) == target:
                raise ValueError(f"{names[target]!r} is the target, so it cannot be the weights")
            others[weights] = Column(names[weights], "number", role="weights")
        chosen, excluded = header.find_all(self.features), set(header.find_all(self.exclude))
        categorical = header.find_all(self.categorical)
        if self.features and not chosen:
            raise ValueError("--features is empty. Name some columns, or leave the option out")
        for j in others.keys() & {*chosen, *categorical}:
            raise ValueError(
                f"{names[j]!r} is the {others[j].role}; take it out of --features and --categorical"
            )
        chosen = chosen or [j for j, name in enumerate(names) if name and j not in others]
        if not (chosen := [j for j in chosen if j not in excluded]):
            raise ValueError(f"no column is left to predict {names[target]!r} from")
        for j in set(categorical) - set(chosen):
            raise ValueError(f"{names[j]!r} is in --categorical, but is not among the features")
        features = [
            Column(names[j], "category", Levels(trusted=True))
            if j in categorical
            else Column(names[j])
            for j in chosen
        ]
        return [*features, *others.values()]

    def unused(self, header: Header, positions: Sequence[int]) -> list[int]:
        """Return the columns that the user would expect to be read, but which are not."""
        if self.features:
            return []
        accounted = {*positions, *header.margins, *header.find_all(self.exclude, if_present=True)}
        return [j for j in range(len(header.names)) if j not in accounted]


@dataclass(frozen=True)
class Prediction:
    """A fitted model's columns."""

    landmarks: Sequence[str]
    categories: Mapping[str, Sequence[str]]

    wants_lines = False
    #: A row of bare separators holds its place in the output.
    keeps_empty_rows = True

    def columns(self, header: Header) -> list[Column]:
        """See `Regression.columns`."""
        return [
            Column(name, "category", Levels(known=self.categories[name]))
            if name in self.categories
            else Column(name, "number")
            for name in self.landmarks
        ]

    def unused(self, header: Header, positions: Sequence[int]) -> list[int]:
        """Return nothing: a file may have any other columns."""
        return []


Request = Regression | Prediction
