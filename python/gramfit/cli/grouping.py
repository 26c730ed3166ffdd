"""`gramfit fit --by`."""

import csv
import io
import itertools
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._data import Array, scalars
from .._data.formula.terms import Formula
from .._estimators.base import LinearModel
from .._estimators.formulas import suited
from .._estimators.linear import FixedPenaltyModel
from .._estimators.many import fit_groups, solve_groups
from .._output.layout import printable
from .._results.many import GroupFits
from .._stream.grouped import GroupedRows
from .files import reading
from .fitting import first_batches
from .formulas import counting_from_one, outline
from .reading.batch import Batch
from .reading.columns import Rules
from .reading.ids import as_ids
from .reading.request import Regression
from .reading.table import Table
from .terminal import show, show_json


def run(
    model: LinearModel,
    formula: str | None,
    files: Sequence[str],
    request: Regression,
    rules: Rules,
    as_json: bool,
) -> None:
    """Fit each group, and print a row for it."""
    if not isinstance(model, FixedPenaltyModel):
        if "alphas" in model.get_params():
            raise ValueError("--by does not cross-validate. Pass --alpha")
        raise ValueError("--by needs --model ols, ridge, lasso or elasticnet")
    model._check_parameters()
    if formula is not None:
        _require_separable(outline(formula))
    with reading(files, request, rules, model.n_jobs) as (table, batches):
        fits = _fit(model, formula, request.ids, table, batches)
    keys = [as_ids(pa.array(column, pa.string())) for column in fits._keys.columns]
    order = np.lexsort([pc.rank(key, tiebreaker="dense").to_numpy() for key in reversed(keys)])
    columns = {name: values[order] for name, values in fits._table().items()}
    if not as_json:
        return show(_as_csv(columns, len(keys)))
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return show_json([dict(zip(columns, row, strict=True)) for row in rows])


def _as_csv(columns: Mapping[str, Array], n_keys: int) -> str:
    """Write the keys as text, and after them the numbers, with nothing for NaN."""
    keys, numbers = (list(columns.values())[part] for part in (slice(n_keys), slice(n_keys, None)))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_text, columns))
    writer.writerows(zip(*(map(_text, each) for each in keys), itertools.repeat("")))
    header, *starts, _ = text.getvalue().split("\n")
    ends = pc.binary_join_element_wise(*map(_digits, numbers), ",").to_pylist()
    return "\n".join([header, *map(operator.add, starts, ends)])


def _require_separable(formula: Formula) -> None:
    """Refuse a formula that would not mean in a group what it means in a file of those rows."""
    if formula.absorbed or formula.instruments:
        raise ValueError(
            "--by takes no fixed effects or instruments. Write an effect as a term such as C(firm)"
        )
    if formula.needs_all_rows:
        raise ValueError(
            "--by takes no function that learns from the rows, as scale and poly do, since each "
            "group would need its own. Write the terms out, as in x + I(x^2)"
        )
    if formula.is_null or not formula.terms:
        raise ValueError("--by needs a term besides the intercept. Add a column after the ~")


def _fit(
    model: FixedPenaltyModel,
    text: str | None,
    by: Sequence[str],
    table: Table,
    batches: Iterator[Batch],
) -> GroupFits:
    stderr = not model._PENALISED and model.bounds is None
    threads = scalars.threads(model.n_jobs)
    held = first_batches(batches)
    for name in set(by).difference(table.text_names) if held else ():
        raise ValueError(
            f"{name!r} is in --by, so it cannot also be the target, the weights or a feature"
        )
    formula, weights = None, table.name_of("weights")
    if text is not None and held:
        formula = Formula(text, [*table.to_arrow(held[:1]).schema.names, *by], weights, by)
        model = suited(model, formula)

    def arguments(rows_before: int) -> tuple[Any, Any, Any, pa.Table]:
        rows = (table.to_arrow(held), formula, weights) if formula else table.to_arguments(held)
        return *rows, _keys(table, held, rows_before, model.missing)

    if (more := next(batches, None)) is None:
        X, y, w, keys = arguments(0)
        with counting_from_one():
            return fit_groups(X, y, keys, w, model, stderr)
    # The larger a chunk, the more rows share the cost of merging each group's moments.
    batches, total = itertools.chain([more], batches), None
    while held:
        before = total.length if total else 0
        with counting_from_one(before):
            part = GroupedRows.read(*arguments(before), missing=model.missing, threads=threads)
        total = total.then(part) if total else part
        held = first_batches(batches)
    assert total is not None
    return solve_groups(total, model, stderr)


def _keys(table: Table, batches: Sequence[Batch], rows_before: int, missing: str) -> pa.Table:
    """Return the keys as text, since one chunk cannot tell whether 7 and 007 differ."""
    keys = {name: table.id_text(batches, name) for name in table.text_names}
    for name, cells in keys.items():
        if cells.null_count and missing != "drop":
            row = rows_before + pc.index(cells.is_null(), True).as_py() + 1
            raise ValueError(
                f"row {row:,}, column {name!r}: the value is missing. Pass --missing drop to pass "
                "over such rows"
            )
    return pa.table(keys)


def _digits(values: Array) -> pa.Array:
    """Return the shortest digits, several times as fast as `repr`. A float never looks whole."""
    cells = pa.array(values, mask=np.isnan(values)).cast(pa.string()).fill_null("")
    if values.dtype.kind == "f" and (values == np.trunc(values)).any():
        return pc.replace_substring_regex(cells, r"^-?\d+$", r"\0.0")
    return cells


def _text(value: str) -> str:
    """Return text that no spreadsheet takes for a formula."""
    is_formula = re.match(r"\s*[-+=@]", value) and not re.fullmatch(r"[-+]?[\d.]+", value)
    return "'" * bool(is_formula) + printable(value)
