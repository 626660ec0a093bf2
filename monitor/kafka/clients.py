"""kafka-python's clients, opened with the user's options and ours, and failing with a cause."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient

from monitor.config import Config
from monitor.errors import InputError, RunError

DEFAULTS: dict[str, Any] = {
    "bootstrap_servers": ["localhost:9092"],
    "client_id": "shiftwatch",
    "group_id": "shiftwatch",
    "auto_offset_reset": "earliest",
    "bootstrap_timeout_ms": 10_000,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 2_000,
    # A dead instance's transaction should be aborted by about the time that its partitions move,
    # and a broker looks for those that have timed out only every ten seconds.
    "transaction_timeout_ms": 8_000,
    "session_timeout_ms": 15_000,
    "heartbeat_interval_ms": 1_000,
    # Few large fetches cost less than many small ones, and wait no more than a tenth of a second.
    "fetch_min_bytes": 1 << 18,
    "fetch_max_wait_ms": 100,
    "fetch_max_bytes": 8 << 20,
    "metrics_enabled": False,
}
# Delivery exactly once rests on these.
FIXED: dict[str, Any] = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "enable_idempotence": True,
    "acks": -1,
}
SAME_NAME = "another instance has the same kafka.group_instance_id"
ADVICE = {
    "GroupAuthorizationFailedError": "not authorised: allow Read on the group {group}",
    "TransactionalIdAuthorizationFailedError": (
        "not authorised: allow Write on the transactional ids {group}-*"
    ),
    "FencedInstanceIdError": SAME_NAME,
    "ProducerFencedError": f"a commit outlasted kafka.transaction_timeout_ms, or {SAME_NAME}",
    "MessageSizeTooLargeError": "raise max.message.bytes of the topics that we write to 1048588, the default",
}


class Unavailable(RunError):
    """Kafka cannot be used as things stand. The daemon says so and tries again."""


class LastComplaint(logging.Handler):
    """kafka-python logs why a connection failed, and then raises a bare timeout."""

    _text, _time = "", 0.0

    def emit(self, record: logging.LogRecord) -> None:
        found = re.search("Connection (?:failed|lost): (.+)", record.getMessage())
        # The last attempt is often cut short by the deadline, and says less than those before it.
        if found and not (self.recent() and re.search("(?i)time(d )?out", found[1])):
            self._text, self._time = found[1], time.monotonic()

    def recent(self) -> str:
        return self._text if time.monotonic() - self._time < 30 else ""


_complaint = LastComplaint(logging.ERROR)
logging.getLogger("kafka").addHandler(_complaint)


class Cluster:
    """The Kafka cluster that the config names."""

    def __init__(self, config: Config) -> None:
        _refuse_wrong_options(config.kafka)
        self.options = {**DEFAULTS, **config.kafka, **FIXED}
        self.group = str(self.options["group_id"])
        self.state_topic = config.state.topic or re.sub(r"[^\w.-]", "_", self.group, flags=re.A) + ".state"
        self.address = ",".join(self.options["bootstrap_servers"])
        self._redact = config.kafka.redact

    def admin(self) -> Any:
        return self._open(KafkaAdminClient)

    def producer(self, **overrides: Any) -> Any:
        return self._open(KafkaProducer, **overrides)

    def consumer(self, **overrides: Any) -> Any:
        """It never moves its position by itself: that would skip records in silence."""
        return self._open(KafkaConsumer, auto_offset_reset="none", **overrides)

    def reader(self) -> Any:
        """A consumer outside any group, which therefore commits nothing."""
        eager = {"fetch_max_wait_ms": 20, "max_partition_fetch_bytes": self.options["fetch_max_bytes"]}
        return self.consumer(group_id=None, group_instance_id=None, **eager)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns kafka-python's errors into ones that name the cluster and the cause."""
        try:
            yield
        except KafkaError as error:
            cause = _describe(error, self.options.get("security_protocol", ""), self.group)
            raise Unavailable(f"Kafka at {self.address}: {self._redact(cause)}") from None

    def _open(self, kind: Any, **overrides: Any) -> Any:
        options = {name: value for name, value in self.options.items() if name in kind.DEFAULT_CONFIG}
        networks = []

        def network(**settings: Any) -> Any:
            networks.append(KafkaNetClient(**settings))
            return networks[-1]

        try:
            return kind(**options | overrides, kafka_client=network)
        except BaseException as error:
            for opened in networks:  # A failed constructor leaves its thread and sockets behind.
                opened.close()
            if isinstance(error, KafkaConfigurationError | ValueError | TypeError):
                raise InputError(self._redact(f"kafka: an option has a wrong value: {error}")) from None
            raise


def _describe(error: KafkaError, protocol: str, group: str) -> str:
    cause = _complaint.recent()
    refused = "authentication failed; check kafka.sasl_plain_username and kafka.sasl_plain_password"
    if "SaslAuthenticationFailed" in f"{error} {cause}":
        return refused
    if advice := ADVICE.get(type(error).__name__):
        return f"{type(error).__name__}: {advice.format(group=group)}"
    if isinstance(error, KafkaTimeoutError) and "bootstrap" in str(error):
        # A broker hangs up right after refusing a login, and kafka-python often sees only that.
        if protocol.startswith("SASL") and "disconnected" in cause:
            return f"the broker hung up: either it does not speak {protocol}, or {refused}"
        advice = "check kafka.bootstrap_servers and kafka.security_protocol"
        return f"cannot connect ({cause or 'no answer'}); {advice}"
    return f"{error} ({cause})" if cause and cause not in str(error) else str(error)


def _refuse_wrong_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name.endswith("serializer") or name in ("transactional_id", "kafka_client"):
            raise InputError(f"kafka.{name} cannot be set: shiftwatch chooses it")
        if value != FIXED.get(name, value) and (name, value) != ("acks", "all"):
            raise InputError(f"kafka.{name} must be {FIXED[name]}, or events could be lost or doubled")
        if name == "auto_offset_reset" and value not in ("earliest", "latest"):
            raise InputError("kafka.auto_offset_reset must be earliest or latest")
