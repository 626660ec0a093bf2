import itertools

from monitor import demo
from monitor.config import load
from tests.monitor.streams import START, run


def test_each_incident_and_its_end_make_one_event_and_the_first_comes_within_seconds():
    due = itertools.takewhile(lambda record: record[0] < START + 180, demo.records(START))
    _, outcome = run([value for _, value in due], demo.configure(load()))
    starts, ends = outcome.events[::2], outcome.events[1::2]
    assert outcome.rejections == []
    assert [event.key for event in starts] == [name for name, _ in demo.INCIDENTS]
    assert [event.reverts for event in ends] == [event.id for event in starts]
    assert starts[0].summary.startswith("checkout: latency_ms median")
    assert START < starts[0].detected_time.timestamp() < START + 4
