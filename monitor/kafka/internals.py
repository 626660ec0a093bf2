"""Every use of kafka-python's private parts. Check it against the source before allowing a new version.

The numbered defects are those that guards.py lists.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from kafka.admin import AbortTransactionSpec
from kafka.cluster import ClusterMetadata
from kafka.consumer.fetcher import Fetcher
from kafka.errors import ConcurrentTransactionsError, KafkaTimeoutError, NoError, for_code
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector
from kafka.protocol.producer import InitProducerIdRequest
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from monitor.kafka.messages import BYTES_PER_MESSAGE, Messages, unpack

BYTES_PER_COUNT = 1 << 14  # A poll of 500, kafka-python's default, then brings about 8 MB.

_contains_abort_marker = Fetcher.PartitionRecords._contains_abort_marker
Fetcher.PartitionRecords._contains_abort_marker = (  # Defect 5.
    lambda self, batch: batch.records_count > 0 and _contains_abort_marker(self, batch)
)


def _run(*arguments: Any, run: Any = NetworkSelector.run) -> Any:
    try:
        return run(*arguments)
    except KafkaTimeoutError as error:  # A future keeps this one, and the frames keep the future.
        raise type(error)(*error.with_traceback(None).args) from None


NetworkSelector.run = _run  # Defect 7.
ClusterMetadata.DEFAULT_CONFIG["allow_auto_create_topics"] = False  # Defect 9.


def construct(kind: Any, options: dict[str, Any]) -> Any:
    """A client. Left to itself, a constructor that fails leaves its thread and sockets behind."""
    networks = []

    def network(**settings: Any) -> Any:
        networks.append(KafkaNetClient(**settings))
        return networks[-1]

    try:
        return kind(**options, kafka_client=network)
    except BaseException:
        for opened in networks:
            opened.close()
        raise


def producer_id(producer: Any) -> int:
    return int(producer._transaction_manager.producer_id_and_epoch.producer_id)


def stop_sending(producer: Any) -> None:
    producer._sender.force_close()


def refresh_metadata(admin: Any) -> None:
    admin._manager.cluster.request_update()


def write_marker(admin: Any, transaction: AbortTransactionSpec, *, committed: bool) -> None:
    """kafka-python has a call that aborts, and none that commits."""
    request = admin._abort_transaction_request(transaction)
    request.markers[0].transaction_result = committed

    async def send() -> Any:
        [leader] = await admin._async_get_leader_for_partitions([transaction.topic_partition])
        return await admin._manager.send(request, node_id=leader)

    admin._abort_transaction_process_response(admin._manager.run(send), transaction)


def abort_ongoing(admin: Any, transactional_id: str, description: Any) -> None:
    """Has the coordinator abort a transaction. A new producer would ask again, which erases the outcome."""
    request = InitProducerIdRequest(
        transactional_id=transactional_id,
        transaction_timeout_ms=description.transaction_timeout_ms,
        max_version=2,
    )

    async def send() -> Any:
        return await admin._manager.send(request, node_id=description.coordinator_id)

    with suppress(ConcurrentTransactionsError):  # Its way of saying that the abort has begun.
        if (error := for_code(admin._manager.run(send).error_code)) is not NoError:
            raise error(transactional_id)


def in_columns(consumer: Any, message_bytes: int) -> Any:
    """Makes this consumer's polls return many messages as one, for `Messages.of`."""
    consumer._fetcher.PartitionRecords = partial(_InColumns, message_bytes)
    return consumer


class _InColumns(Fetcher.PartitionRecords):  # type: ignore[misc]
    """kafka-python still does the rest: checksums, transactions and positions."""

    def __init__(self, message_bytes: int, *arguments: Any, **options: Any) -> None:
        self._message_bytes = message_bytes
        super().__init__(*arguments, **options)

    def _unpack_records(self, partition: Any, fetched: Any, *deserializers: Any) -> Any:
        def next_batch() -> Any:
            batch = fetched.next_batch()
            in_parts = type(batch) is DefaultRecordBatch and not batch.is_control_batch
            return _BatchInParts(batch, message_bytes) if in_parts else batch

        message_bytes = self._message_bytes
        return super()._unpack_records(partition, SimpleNamespace(next_batch=next_batch), *deserializers)


class _BatchInParts:
    def __init__(self, batch: Any, message_bytes: int) -> None:
        self._batch, self._message_bytes = batch, message_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        batch = self._batch
        for size, messages in unpack(batch, bytes(batch._buffer[batch._pos :]), self._message_bytes):
            # A poll stops at a count, however large the parts. So a large one is followed by empty ones.
            padding = (size + BYTES_PER_MESSAGE * len(messages.offsets)) // BYTES_PER_COUNT
            last = messages.offsets[-1]
            for value in messages, *[Messages.of([])] * padding:
                yield DefaultRecord(0, last, batch.max_timestamp, batch.timestamp_type, None, value, [])
