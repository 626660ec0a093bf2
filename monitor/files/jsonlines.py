"""JSON Lines, through the decoder that the daemon uses."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from monitor import records
from monitor.config import Config
from monitor.errors import InputError
from monitor.files.batches import take
from monitor.files.cells import names_time
from monitor.files.options import Listener
from monitor.files.streams import Lines
from monitor.files.tables import Draft
from monitor.records.values import label


def is_json(head: str) -> bool:
    """Does one of the first lines open an object? The very first may be a fragment or a banner."""
    return bool(re.match(r'\s*+(.*\n){0,3}?\s*+\[?\s*+\{\s*+"', head))


def read_json_lines(lines: Lines, config: Config, listener: Listener) -> Iterator[Draft]:
    if re.match(r"\s*+([\[{] *\n|\[\{.*, *\n)", lines.head):
        raise InputError(f"{lines.origin} is JSON spread over lines. Put one record on a line: jq -c '.[]'")
    for first, block in lines:
        texts = block.encode(errors="surrogateescape").split(b"\n")
        rows = [row for row, text in enumerate(texts) if text and not text.isspace()]
        values, positions = [texts[row] for row in rows], [first + row for row in rows]
        batches, rejections = records.decode(values, positions, lines.origin, None, None, config)
        listener.rejected(rejections)
        for batch in batches:
            columns: dict[str, Any] = dict(batch.columns)
            for name, column in batch.columns.items():
                # The engine reads ISO dates and epochs. Other spellings are read as in a table.
                if (
                    column.dtype == object
                    and names_time(name, config)
                    and not records.time_field(take(batch, slice(9)), config)
                ):
                    columns[name] = pa.array(map(label, column), pa.string())
            yield Draft(batch.origin, batch.positions, columns)
