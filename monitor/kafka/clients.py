"""kafka-python's clients, opened with the user's options and ours, and failing with a cause."""

import hashlib
import importlib.util
import logging
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, KafkaTimeoutError

from monitor.config import Config
from monitor.errors import InputError, RunError
from monitor.kafka import internals, oauth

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
    "max_partition_fetch_bytes": 8 << 20,
    "metrics_enabled": False,
    "repair_hanging_transactions": True,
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
PASSWORD = "kafka.sasl_plain_username and kafka.sasl_plain_password"
CREDENTIALS: dict[str | None, str] = {
    "OAUTHBEARER": "the token's scope, audience and expiry, and kafka.sasl_oauth_extensions",
    "AWS_MSK_IAM": "the AWS credentials and their IAM policy",
    "GSSAPI": "the Kerberos ticket",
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
        self.message_bytes = config.limits.message_bytes
        self._redact = config.kafka.redact
        self._tokens = self.options["sasl_oauth_token_provider"] = oauth.tokens(config.kafka)

    def transactional_id(self, instance: str | None = None) -> str:
        """GROUP-INSTANCE-CHECKSUM. By the checksum, instances tell each other from any other producer."""
        instance = instance or uuid.uuid4().hex
        checksum = hashlib.sha256(f"shiftwatch\0{self.group}\0{instance}".encode()).hexdigest()[:16]
        return f"{self.group}-{instance}-{checksum}"

    def owns(self, transactional_id: str) -> bool:
        instance = transactional_id.removeprefix(f"{self.group}-").rpartition("-")[0]
        return transactional_id == self.transactional_id(instance)

    def admin(self) -> Any:
        return self._open(KafkaAdminClient)

    def producer(self, **overrides: Any) -> Any:
        return self._open(KafkaProducer, **overrides)

    def consumer(self, **overrides: Any) -> Any:
        """It never moves its position by itself: that would skip records in silence."""
        return self._open(KafkaConsumer, auto_offset_reset="none", **overrides)

    def reader(self) -> Any:
        """A consumer outside any group, which therefore commits nothing."""
        return self.consumer(group_id=None, group_instance_id=None, fetch_max_wait_ms=20)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns kafka-python's errors into ones that name the cluster and the cause."""
        try:
            yield
        except KafkaError as error:
            if self._tokens:
                self._tokens.forget()  # It may be what the broker refused.
            cause = _describe(error, self.options)
            raise Unavailable(f"Kafka at {self.address}: {self._redact(cause)}") from None

    def _open(self, kind: Any, **overrides: Any) -> Any:
        options = {name: value for name, value in self.options.items() if name in kind.DEFAULT_CONFIG}
        if self._tokens:
            self._tokens.token()  # In the client's own thread, a failure would end as a timeout.
        try:
            return internals.construct(kind, options | overrides)
        except (KafkaConfigurationError, ValueError, TypeError) as error:
            raise InputError(self._redact(f"kafka: an option has a wrong value: {error}")) from None


def _describe(error: KafkaError, options: Mapping[str, Any]) -> str:
    if isinstance(error, oauth.NoToken):
        return str(error.args[0])
    cause, protocol = _complaint.recent(), options.get("security_protocol", "")
    refused = f"authentication failed; check {CREDENTIALS.get(options.get('sasl_mechanism'), PASSWORD)}"
    if "SaslAuthenticationFailed" in f"{error} {cause}":
        return refused
    if advice := ADVICE.get(type(error).__name__):
        return f"{type(error).__name__}: {advice.format(group=options['group_id'])}"
    if isinstance(error, KafkaTimeoutError) and "bootstrap" in str(error):
        # A broker hangs up right after refusing a login, and kafka-python often sees only that.
        if protocol.startswith("SASL") and "disconnected" in cause:
            return f"the broker hung up: either it does not speak {protocol}, or {refused}"
        advice = "check kafka.bootstrap_servers and kafka.security_protocol"
        return f"cannot connect ({cause or 'no answer'}); {advice}"
    return f"{error} ({cause})" if cause and cause not in str(error) else str(error)


def _refuse_wrong_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name.endswith(("serializer", "token_provider")) or name in ("transactional_id", "kafka_client"):
            raise InputError(f"kafka.{name} cannot be set: shiftwatch chooses it")
        if value != FIXED.get(name, value) and (name, value) != ("acks", "all"):
            raise InputError(f"kafka.{name} must be {FIXED[name]}, or events could be lost or doubled")
        if name == "auto_offset_reset" and value not in ("earliest", "latest"):
            raise InputError("kafka.auto_offset_reset must be earliest or latest")
        if (name, value) == ("sasl_mechanism", "AWS_MSK_IAM") and not importlib.util.find_spec("botocore"):
            raise InputError(
                "kafka.sasl_mechanism: AWS_MSK_IAM needs the extra: pip install 'shiftwatch[msk]'"
            )
