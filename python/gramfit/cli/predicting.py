"""`gramfit predict`."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._data import Floats
from .._data.schema import repeated
from .._estimators.base import LinearModel
from .._estimators.loading import load
from .._output.files import replacing
from .._output.layout import counted, printable
from .._results.caveats import Caveats
from .._results.predicting import predict
from ..exceptions import CollinearityWarning, UnseenLevelWarning
from .files import reading, require_writable
from .formulas import counting_from_one, levels_by_column
from .reading.columns import Rules
from .reading.request import Prediction
from .reading.table import Table
from .terminal import say

_OTHER_FORMATS = (".gz", ".json", ".parquet", ".xls", ".xlsx")


class Interval(NamedTuple):
    """The limits to write beside each prediction."""

    kind: str
    level: float


def run(
    saved: Path,
    file: str,
    keep: Sequence[str],
    gap_as_level: Sequence[str],
    rules: Rules,
    threads: int | None,
    interval: Interval | None,
    output: Path | None,
) -> None:
    """Write a row for each of the file's rows."""
    output = None if output == Path("-") else output
    if output:
        require_writable(output, [saved, file])
        if output.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(f"predict writes plain CSV, so {output.name} would be misnamed")
    # The reader has already refused any gap that the user did not allow.
    model = load(saved).set_params(missing="drop", n_jobs=threads)
    result = model._result()
    if (formula := result.schema.formula) and formula.is_null and not formula.absorbed:
        raise ValueError(f"{saved} reads no column: it predicts {result.intercept} for every row")
    if not (names := list(result.schema.inputs or ())):
        raise ValueError(f"{saved} has no column names to match. Fit it on a data frame or a file")
    penalised = result.penalised
    ids = [name for factors in formula.absorbed for name in factors] if formula else []
    request = Prediction(
        names,
        levels_by_column(result.schema),
        gap_as_level,
        penalised or rules.drop_missing,
        keep,
        ids,
    )
    results, started, n_empty, n_marked = _header(model, interval), False, 0, 0
    caveats: list[Caveats] = []
    bar = bool(output) or not sys.stdout.isatty()
    with (
        replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as sink,
        reading([file], request, rules, threads, bar) as (table, batches),
    ):
        for batch in batches:
            frame = table.with_ids([batch], ids)
            with counting_from_one(table.n_rows - batch.n_rows):
                values = predict(result, frame, "drop", result.threads, caveats)
            values = np.column_stack(
                [values, *(_limits(model, frame, interval) if interval else ())]
            )
            n_empty += int(np.isnan(values[:, 0]).sum())
            kept = [_as_csv(cells, not bar) for cells in batch.texts[: len(batch.texts) - len(ids)]]
            n_marked += sum(count for _, count in kept)
            header = b"" if started else _header_line(table, len(ids), results)
            sink.write(header + _lines([cells for cells, _ in kept], values))
            started = True
        sink.write(b"" if started else _header_line(table, len(ids), results))
    if n_marked:
        say("note", f"put a ' before {counted(n_marked, 'kept cell')} that a spreadsheet would run")
    total = functools.reduce(Caveats.then, caveats, Caveats())
    total.warn(penalised)
    if n_empty := n_empty - (0 if penalised else total.n_unseen):
        say("note", f"{counted(n_empty, 'row')} with missing values got an empty prediction")


def _limits(model: LinearModel, frame: pa.RecordBatch, interval: Interval) -> tuple[Floats, Floats]:
    with warnings.catch_warnings():  # these are given once, for the whole file
        warnings.simplefilter("ignore", UnseenLevelWarning)
        if model._result().domain:
            warnings.simplefilter("ignore", CollinearityWarning)
        return model.predict_interval(frame, interval.level, interval.kind)


def _header(model: LinearModel, interval: Interval | None) -> list[str]:
    kinds = ("prediction", "lower", "upper") if interval else ("prediction",)
    targets = (
        [f"_{t + 1}" for t in range(len(model.coef_))]
        if model.coef_.size > model.coef_.shape[-1]
        else [""]
    )
    return [kind + target for kind in kinds for target in targets]


def _header_line(table: Table, n_ids: int, results: list[str]) -> bytes:
    names = [*table.text_names[: len(table.text_names) - n_ids], *results]
    if (twice := repeated(names)) is not None:
        raise ValueError(f"the output would have two columns named {twice!r}. Rename the kept one")
    return ",".join(_as_csv(pa.array(names), True)[0].to_pylist()).encode() + b"\n"


def _as_csv(cells: pa.Array, escaped: bool) -> tuple[pa.Array, int]:
    """Return cells that stay text, and the count of those that had to be marked as text."""
    cells = cells.cast(pa.string()).fill_null("")
    if escaped:  # for a terminal
        cells = pa.array(map(printable, cells.to_pylist()), pa.string())
    runs = pc.and_not(
        pc.match_substring_regex(cells, r"^\s*[-+=@]."),
        pc.match_substring_regex(cells, r"^\s*[-+][\d.,: ]*([eE][-+]?\d+)?%?$"),
    )
    cells = pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
    inside = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    special = pc.match_substring_regex(cells, r'[",;\t\r\n]')
    return pc.if_else(special, inside, cells), runs.true_count


def _lines(kept: list[pa.Array], values: Floats) -> bytes:
    """Return CSV with every digit kept. Arrow's own writer would make a lone gap a blank line."""
    gap = '""' if len(kept) + values.shape[1] == 1 else ""
    cells = [
        pa.array(each, mask=np.isnan(each)).cast(pa.string()).fill_null(gap) for each in values.T
    ]
    rows = pc.binary_join_element_wise(*kept, *cells, ",")
    text: pa.StringScalar = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0]
    return bytes(text.as_buffer()) + b"\n"
