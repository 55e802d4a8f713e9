"""The store's columns, which follow from the fields of a `Measurement`."""

from datetime import datetime
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa

from perf_history.model.measurement import COLUMN_TYPES

# Raise it only when older releases would misread new files. A new column needs no new version.
FORMAT_VERSION = 1
FORMAT_VERSION_KEY = "perf_history.format_version"

# A million rows hold a few thousand different texts, so memory keeps each once. In a file they are plain strings.
TEXT = pa.dictionary(pa.int32(), pa.string())
_TYPES = {str: TEXT, float: pa.float64(), int: pa.int64(), bool: pa.bool_(), datetime: pa.timestamp("us", tz="UTC")}


def _arrow_type(hint: Any) -> pa.DataType:
    if hint in _TYPES or get_origin(hint) is Literal:
        return _TYPES.get(hint, TEXT)
    (inner,) = set(get_args(hint)) - {NoneType}
    return pa.list_(_arrow_type(inner)) if get_origin(hint) is list else _arrow_type(inner)


COMPACT_SCHEMA = pa.schema({name: _arrow_type(hint) for name, hint in COLUMN_TYPES.items()})
TEXT_COLUMNS: list[str] = [field.name for field in COMPACT_SCHEMA if field.type == TEXT]
