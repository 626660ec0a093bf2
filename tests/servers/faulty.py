"""shiftwatch with faults in its commits: python -m tests.servers.faulty FAULT,FAULT,... run --config FILE

A fault is a place and one of error, hang, kill and freeze, as in after-flush-kill.
Each in turn strikes a commit that holds events.
"""

import signal
import sys
import threading

from kafka import KafkaProducer
from kafka.errors import KafkaError

from monitor.cli import main
from monitor.kafka.guards import Writer

STEPS = ["begin_transaction", "send_offsets_to_transaction", "send", "flush", "commit_transaction"]
PLACES = [f"after-{step}" for step in STEPS]


def program(faults):
    return [sys.executable, "-m", "tests.servers.faulty", ",".join(faults)]


def strike(fault):
    print(f"injected {fault}", file=sys.stderr, flush=True)
    how = fault.rpartition("-")[2]
    if how == "error":
        raise KafkaError("injected")
    if how == "hang":
        threading.Event().wait()
    # Sent to the process, the signal could reach another thread and let this one finish its commit.
    signal.raise_signal({"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[how])


def inject(faults):
    armed = False

    def wrap(step, original):
        def faulty(*arguments):
            result = original(*arguments)
            if armed and faults and faults[0].startswith(f"after-{step}-"):
                strike(faults.pop(0))
            return result

        return faulty

    def commit(writer, messages, *arguments, original=Writer.commit):
        nonlocal armed
        armed = any(message.topic.endswith(".events") for message in messages)
        try:
            original(writer, messages, *arguments)
        finally:
            armed = False

    for step in STEPS:
        setattr(KafkaProducer, step, wrap(step, getattr(KafkaProducer, step)))
    Writer.commit = commit


if __name__ == "__main__":
    inject(sys.argv.pop(1).split(","))
    main()
