"""Parquet, in both directions. Import this only where it is needed, since arro3 is large."""

import io
import math
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import IO, Any

from arro3.core import Array, DataType, RecordBatch, Table, list_array
from arro3.io import read_parquet, write_parquet

from llmjobs.tables.cells import ErrorValue, SourceCell, cell_of
from llmjobs.tables.finding import require
from llmjobs.tables.layout import Cursor, Kind, Layout, TableRecord
from llmjobs.tables.row_groups import from_row
from llmjobs.tables.stored import damage_as

# Few, since a cell may hold a whole document.
_BATCH_ROWS = 256
_TEXT = DataType.string()
_PLAIN: dict[Kind, DataType] = {
    "text": _TEXT,
    "integer": DataType.int64(),
    "number": DataType.float64(),
    "boolean": DataType.bool(),
}
_FROM_TEXT: dict[Kind, DataType] = {
    "date": DataType.date32(),
    "moment": DataType.timestamp("us", tz="+00:00"),
    "local moment": DataType.timestamp("us"),
}


def find(file: IO[bytes], name: str, columns: Sequence[str]) -> Layout:
    with damage_as(_damaged(name), file):
        schema = read_parquet(file).schema
    require(name, schema.names, columns)
    return Layout(format="parquet", place=name, headings=schema.names, kinds=list(map(_kind_of, schema.types)))


def records(file: IO[bytes], layout: Layout, cursor: Cursor) -> Iterator[TableRecord]:
    """The earlier rows of the cursor's row group are decoded again, which costs far less than reading them."""
    with damage_as(_damaged(layout.place), file):
        rest, done = from_row(file, cursor.number)
        for batch in read_parquet(rest, batch_size=_BATCH_ROWS):
            if done + batch.num_rows > cursor.number:
                for number, cells in enumerate(zip(*map(_cells, batch.columns), strict=True), done + 1):
                    if number > cursor.number:
                        yield TableRecord(number, cells, Cursor(number))
            done += batch.num_rows


def _damaged(name: str) -> str:
    return f"{name} is damaged, is encrypted, or is not a Parquet file."


def _kind_of(given: DataType) -> Kind:
    if DataType.is_timestamp(given):
        return "moment" if given.tz else "local moment"
    if DataType.is_list(given) or DataType.is_large_list(given):
        return "texts" if given.value_type in (_TEXT, DataType.large_string()) else "text"
    tests: dict[Kind, bool] = {
        # The largest unsigned numbers fit no other type.
        "integer": DataType.is_integer(given) and not DataType.is_uint64(given),
        "number": DataType.is_floating(given),
        "boolean": DataType.is_boolean(given),
        "date": DataType.is_date32(given),
    }
    return next((kind for kind, holds in tests.items() if holds), "text")


def _cells(column: Array) -> list[SourceCell]:
    try:
        return [cell_of(_json(value)) for value in _values(column)]
    except Exception:
        if len(column) == 1:
            return [ErrorValue("#VALUE!")]
        return [cell for index in range(len(column)) for cell in _cells(column.slice(index, 1))]


def _values(column: Array) -> list[Any]:
    if DataType.is_timestamp(column.type) and column.type.tz:
        # In UTC, since Lambda may not know the zone.
        column = column.cast(DataType.timestamp(column.type.time_unit or "us", tz="+00:00"))
    if DataType.is_temporal(column.type) or DataType.is_decimal(column.type):
        column = column.cast(_TEXT)
    if DataType.is_float32(column.type):
        # By way of text, or 0.1 would become 0.10000000149.
        column = column.cast(_TEXT).cast(DataType.float64())
    return list(column.to_pylist())


def _json(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {str(name): _json(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json, value))
    if isinstance(value, bytes):
        # Older writers do not mark their text as text.
        try:
            return value.decode()
        except UnicodeDecodeError:
            return b64encode(value).decode()
    return str(value)


def file_of(portions: Iterable[Mapping[str, tuple[Kind, list[Any]]]]) -> bytes:
    """Each portion has some rows of every column. Each value is null or fits its kind."""
    file = io.BytesIO()
    batches = [RecordBatch.from_pydict({name: _array(*column) for name, column in each.items()}) for each in portions]
    write_parquet(Table.from_batches(batches), file, compression="snappy")
    return file.getvalue()


def _array(kind: Kind, values: list[Any]) -> Array:
    if kind == "texts":
        offsets = Array([0, *accumulate(len(each or ()) for each in values)], DataType.int32())
        texts = Array([text for each in values for text in each or ()], _TEXT)
        typed = DataType.list(_TEXT)
        return list_array(offsets, texts, type=typed, mask=Array([each is None for each in values], DataType.bool()))
    return Array(values, _PLAIN[kind]) if kind in _PLAIN else Array(values, _TEXT).cast(_FROM_TEXT[kind])
