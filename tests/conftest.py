import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class ReferenceData:
    """The public data sets, which live beside the checkout or at GRAMFIT_DATA."""

    def __init__(self):
        beside = Path(__file__).resolve().parents[2] / "shared" / "data"
        self.root = Path(os.environ.get("GRAMFIT_DATA", beside))

    def path(self, name):
        path = self.root / name
        if not path.exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"reference data {name} is absent; set GRAMFIT_DATA to its folder")
        return path

    def json(self, name):
        return json.loads(self.path(name).read_text())

    def table(self, name):
        """A structured array, with a field for each column."""
        return np.genfromtxt(self.path(name), delimiter=",", names=True)

    def xy(self, name, target, without=()):
        table = self.table(name)
        names = [column for column in table.dtype.names if column not in (target, *without)]
        return np.column_stack([table[column] for column in names]), table[target]


@pytest.fixture(scope="session")
def reference():
    return ReferenceData()


@pytest.fixture
def rng():
    return np.random.default_rng(20270101)
