"""What a user would build: Quix Streams with an ADWIN for each key and field, exactly once.

`benchmarks.daemon` runs it, in an environment with quixstreams and river. It imports nothing of ours.
The detectors stay in memory, which favours it: unlike ours, they would not outlive a crash.
"""

import sys
from collections import defaultdict

from quixstreams import Application
from river.drift import ADWIN

address, topic, folder = sys.argv[1:]
detectors = defaultdict(lambda: defaultdict(ADWIN))


def changes(record):
    key, found = record.pop("service"), []
    own = detectors[key]
    for name, value in record.items():
        detector = own[name]
        detector.update(value)
        if detector.drift_detected:
            found.append({"key": key, "field": name})
    return found


application = Application(
    broker_address=address,
    consumer_group=topic,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1,
    state_dir=folder,
)
frame = application.dataframe(application.topic(topic))
frame.apply(changes, expand=True).to_topic(application.topic(f"{topic}.events"))
application.run()
