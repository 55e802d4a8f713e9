"""Stored rows in memory: Arrow tables of `COMPACT_SCHEMA`, and the DataFrames made from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perf_history.model.case import CaseId
from perf_history.model.measurement import SERIES_COLUMNS
from perf_history.model.metrics import BANDWIDTH
from perf_history.store.schema import COMPACT_SCHEMA, TEXT

COLUMNS: list[str] = COMPACT_SCHEMA.names
FRAME_COLUMNS = [*COLUMNS, BANDWIDTH.name]
# Not stored: the name of the run file that a row was read from.
FILE = "run_file"
_FIELDS = COMPACT_SCHEMA.append(pa.field(FILE, TEXT))


def from_columns(columns: Mapping[str, Any], length: int, names: Sequence[str] = COLUMNS) -> pa.Table:
    """A table of the columns `names`. Those that `columns` lacks are null."""
    schema = pa.schema([_FIELDS.field(name) for name in names])
    arrays = [
        columns[field.name].cast(field.type) if field.name in columns else pa.nulls(length, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def from_records(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    present = {name for record in records for name in record}
    columns = {
        name: pa.array([record.get(name) for record in records], COMPACT_SCHEMA.field(name).type) for name in present
    }
    return from_columns(columns, len(records))


def concatenate(tables: Iterable[pa.Table], names: Sequence[str] = COLUMNS) -> pa.Table:
    return pa.concat_tables([from_columns({}, 0, names), *tables])


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    field = _FIELDS.field(name)
    return table.set_column(table.schema.get_field_index(name), field, values.cast(field.type))


def with_file(table: pa.Table, name: str) -> pa.Table:
    # A name that is not UTF-8 is still a name.
    return with_column(table, FILE, repeated(ascii(name), len(table)))


def texts_at(texts: Sequence[str | None], positions: Any) -> pa.Array:
    """The column whose rows are `texts[position]`."""
    return pa.array(texts, TEXT).take(positions)


def repeated(text: str | None, length: int) -> pa.Array:
    return texts_at([text], np.zeros(length, np.int32))


def distinct(column: pa.ChunkedArray) -> list[str]:
    """The texts of a column, in order of first appearance."""
    texts: list[str] = pc.unique(column.combine_chunks()).cast(pa.string()).drop_null().to_pylist()
    return texts


def map_texts(column: pa.ChunkedArray, function: Callable[[str], Any], kind: pa.DataType = TEXT) -> pa.Array:
    """Applies `function` once to each different text. Nulls stay null."""
    whole = column.combine_chunks()
    return pa.array([function(text) for text in whole.dictionary.to_pylist()], kind).take(whole.indices)


def fill_texts(column: pa.ChunkedArray, fallback: pa.Array) -> pa.Array:
    """`column`, with its nulls taken from the same rows of `fallback`."""
    length = len(column)
    positions = np.arange(length) + length * column.is_null().to_numpy()
    return pa.concat_arrays([column.combine_chunks(), fallback]).take(positions)


def is_among(column: pa.ChunkedArray, texts: Iterable[str]) -> pa.ChunkedArray:
    wanted = pa.array(list(texts), pa.string())
    masks = [pc.is_in(chunk.dictionary, wanted).take(chunk.indices).fill_null(False) for chunk in column.chunks]
    return pa.chunked_array(masks, pa.bool_())


def records(table: pa.Table) -> Iterator[dict[str, Any]]:
    """The rows as plain dictionaries, made a few thousand at a time."""
    for batch in table.to_batches(max_chunksize=10_000):
        columns = [_to_list(column) for column in batch.columns]
        yield from (dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def _to_list(column: pa.Array) -> list[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    if pa.types.is_timestamp(column.type):
        column = column.dictionary_encode()
    if not pa.types.is_dictionary(column.type):
        return list(column.to_pylist())
    values = [*column.dictionary.to_pylist(), None]
    return [values[index] for index in column.indices.fill_null(-1).to_numpy().tolist()]


def in_history_order(table: pa.Table) -> pa.Table:
    """By commit date, or where that is unknown by when it was measured; then by series."""
    keys = to_frame(table, ["commit_date", "commit", *SERIES_COLUMNS, "measured_at"], categorical=True)
    keys["commit_date"] = keys["commit_date"].fillna(keys["measured_at"])
    return table.take(np.asarray(keys.sort_values(list(keys.columns)).index))


def stored_columns(names: Sequence[str]) -> list[str]:
    """The stored columns that `to_frame` needs to make the columns `names`."""
    needed = [part for name in names for part in ([BANDWIDTH.work, "value"] if name == BANDWIDTH.name else [name])]
    return list(dict.fromkeys(needed))


def to_frame(table: pa.Table, names: Sequence[str], *, categorical: bool = False) -> pd.DataFrame:
    return pd.DataFrame({name: _series(table, name, categorical) for name in names}, copy=False)


def _series(table: pa.Table, name: str, categorical: bool) -> Any:
    if name == BANDWIDTH.name:
        return BANDWIDTH.of(dict(to_frame(table, stored_columns([name]))))
    column = table[name]
    if column.type == pa.int64():
        return column.cast(pa.float64(), safe=False).to_pandas().copy()
    if column.type != TEXT:
        # Arrow may hand out a read-only view, which callers could not assign to.
        return column.to_pandas().copy()
    if not categorical:
        return column.cast(pa.large_string()).to_pandas()
    whole = column.combine_chunks()
    texts = sorted(pc.unique(whole).cast(pa.string()).drop_null().to_pylist())
    codes = pc.index_in(whole.dictionary, pa.array(texts, pa.string())).take(whole.indices).fill_null(-1)
    return pd.Categorical.from_codes(codes.to_numpy(), pd.Index(texts, dtype=str), validate=False)


def rows_of_cases(rows: pa.Table, choose: Callable[[Iterable[CaseId]], list[CaseId]]) -> pa.Table:
    """The rows of those cases that `choose` picks from all."""
    cases = pd.MultiIndex.from_frame(to_frame(rows, CaseId._fields, categorical=True))
    chosen = choose(CaseId(*case) for case in cases.unique())
    return rows.filter(cases.isin(chosen)) if chosen else rows.slice(0, 0)
