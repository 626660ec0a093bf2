"""Parquet and .npy, whose columns come with their types. A row's position is its number, from 1."""

import io
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from monitor.errors import InputError
from monitor.files.streams import BLOCK_SIZE, seekable
from monitor.files.tables import Draft


def read_parquet(stream: io.BufferedReader, origin: str) -> Iterator[Draft]:
    from pyarrow import parquet

    with seekable(stream) as source:
        file = parquet.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
        meta = file.metadata
        values = (
            sum(meta.row_group(0).column(c).num_values for c in range(meta.num_columns))
            if meta.num_rows
            else 0
        )
        row_size = 8 * max(values // max(meta.row_group(0).num_rows, 1), 1) if values else 8
        first = 1
        for batch in file.iter_batches(BLOCK_SIZE // row_size + 1, use_threads=False):
            cells = pa.table(batch)
            while any(pa.types.is_struct(kind) for kind in cells.schema.types):
                cells = cells.flatten()
            yield Draft.of(origin, np.arange(first, first + len(cells)), cells)
            first += len(cells)


def read_npy(stream: io.BufferedReader, origin: str) -> Iterator[Draft]:
    with seekable(stream) as source:
        try:
            old = np.lib.format.read_magic(source) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = header(source)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
        if dtype.hasobject or dtype.kind == "c" or not 1 <= len(shape) <= (1 if dtype.names else 2):
            raise InputError(f"{origin} holds {dtype} values in shape {shape}, not rows of real numbers")
        start, rows, width = source.tell(), shape[0], math.prod(shape[1:])

        def read(offset: int, count: int) -> np.ndarray:
            source.seek(start + offset * dtype.itemsize)
            if len(data := source.read(count * dtype.itemsize)) < count * dtype.itemsize:
                raise InputError(f"{origin} ends before its {rows:,} rows do")
            return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)

        step = BLOCK_SIZE // max(width * dtype.itemsize, 1) + 1
        for first in range(0, rows, step):
            count = min(step, rows - first)
            if by_column:
                columns = [read(c * rows + first, count) for c in range(width)]
            else:
                columns = list(read(first * width, count * width).reshape(count, width).T)
            named = {f"column{c}": column for c, column in enumerate(columns, 1)}
            named = {name: columns[0][name] for name in dtype.names or ()} or named
            cells = {name: _arrow(column) for name, column in named.items()}
            yield Draft.of(origin, np.arange(first, first + count) + 1, pa.table(cells))


def _arrow(column: np.ndarray) -> pa.Array:
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(column.ravel(), column[0].size)
    return pa.array(column.astype("M8[us]") if column.dtype.kind == "M" else column)
