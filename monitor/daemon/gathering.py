"""How much to read from Kafka before processing it.

The engine's cost is per key and batch, so batches should be large: as large as latency allows
while we keep up, and as large as memory allows while we are behind.
"""

import ctypes
import platform
import time
from collections import defaultdict
from typing import Any, NamedTuple

from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from monitor.kafka.guards import Member
from monitor.kafka.messages import Messages

GATHER_SECONDS = 0.2
GATHER_SECONDS_BEHIND = 2.0
# For one batch of a partition. Visiting a key costs as much as ten of its records.
LEAST_BYTES, BYTES_PER_KEY, MOST_BYTES = 4 << 20, 8000, 48 << 20


class Gathered(NamedTuple):
    polls: dict[Any, list[Any]]  # By partition, for `Messages.of`.
    # None, unless a position has left its log. Then the new ends of the logs known to have been cut short.
    truncated: dict[Any, int] | None = None


def batch_bytes(keys: int) -> int:
    return min(max(BYTES_PER_KEY * keys, LEAST_BYTES), MOST_BYTES)


def gather(member: Member, keys: int) -> Gathered:
    """For this many watched keys."""
    gathered: dict[Any, list[Any]] = defaultdict(list)
    space, began, behind = max(batch_bytes(keys), 4 * LEAST_BYTES), time.monotonic(), False
    while space > 0:
        left = began + (GATHER_SECONDS_BEHIND if behind else GATHER_SECONDS) - time.monotonic()
        if left <= 0:
            break
        try:
            polls = member.poll(int(min(left, GATHER_SECONDS) * 1000))
        except OffsetOutOfRangeError:
            return Gathered(gathered, {})
        except LogTruncationError as error:
            ends = {source: end.offset for source, end in error.divergent_offsets.items() if end}
            return Gathered(gathered, ends)
        if not member.holds():
            break
        for source, polled in polls.items():
            gathered[source] += polled
            messages = Messages.of(polled)
            space -= messages.size()
        # Every poll of a backlog brings messages that are no longer new.
        stale = (time.time() - GATHER_SECONDS_BEHIND) * 1000
        behind = any(
            polled[-1].timestamp < stale and polled[-1].offset + 2 < (member.consumer.highwater(source) or 0)
            for source, polled in polls.items()
        )
    return Gathered(gathered)


def release_memory() -> None:
    """glibc keeps what large batches have freed, about 100 MB, unless it is told to give it back."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
