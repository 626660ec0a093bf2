import gc
import tracemalloc

import pytest

from monitor.engine import Engine
from tests.monitor.streams import batch, configure, feed, noise, rows, step


def of(key, values):
    return rows(k=[key] * len(values), x=values)


def test_a_flood_of_one_off_keys_evicts_no_steady_key_young_or_old():
    engine, found = Engine(configure(records__key="k", limits__keys=2, limits__new_keys=100)), []
    for turn, values in enumerate(step().reshape(-1, 50)):
        found += feed(engine, of("steady", values)).events
        outcome = feed(engine, [{"k": f"{turn}-{i}", "x": 1} for i in range(500)])
        assert len(engine.trackers) <= 101
        assert len(outcome.evicted) >= 400
    assert [event.change_index for event in found] == [500]


def test_dead_young_keys_do_not_keep_new_ones_out():
    engine = Engine(configure(records__key="k", limits__new_keys=20))
    for turn in range(200):
        feed(
            engine,
            of(f"dead{turn}", noise(30)) if turn < 20 else [{"k": turn, "x": 1}, *of("new", [0.5, 1.5])],
        )
    assert engine.trackers["new"].observations == 360


def test_a_key_seen_once_is_small_and_keeps_no_batch_alive():
    engine = Engine(configure(records__key="k"))
    records = [{"k": i, **{f"f{j}": 1.5 for j in range(8)}} for i in range(2000)]
    tracemalloc.start()
    feed(engine, records)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used / 2000 < 1500
    assert len(engine.snapshot("7")) < 700


def test_one_off_keys_with_large_records_count_by_their_size():
    engine = Engine(configure(records__key="k", limits__memory="1MB"))
    feed(engine, rows(k=range(50), v=noise((50, 10_000))))
    assert len(engine.trackers) == 7


def test_at_the_limit_a_newcomer_replaces_only_a_silent_key_even_of_another_engine():
    config, engines = configure(records__key="k", limits__keys=1), []
    engines += [Engine(config, peers=engines), Engine(config, peers=engines)]
    old, new = engines
    feed(old, of("old", noise(200)))
    feed(new, of("new", noise(100)))
    feed(old, of("old", noise(1)))
    refused = feed(new, of("new", noise(100))).rejections
    assert [rejection.reason for rejection in refused] == ["too_many_keys"] * 200
    assert feed(new, of("new", noise(200))).rejections == []
    assert (old.drain().evicted, list(old.trackers), new.trackers["new"].watching) == (["old"], [], True)


@pytest.mark.parametrize(("width", "window"), [(8, 1000), (64, 1000), (8, 10_000)])
def test_the_memory_to_expect_is_about_what_a_key_holds(width, window):
    table, engine = batch(rows(v=noise((1500, width)))), Engine(configure(detection__window=window))
    Engine(configure()).process(table)  # This loads what is loaded once.
    tracemalloc.start()
    engine.process(table)
    gc.collect()
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert engine.trackers["all"].memory() == pytest.approx(used, rel=0.3)


def test_fields_and_categories_are_bounded():
    engine = Engine(configure(limits__fields=3, limits__categories=2))
    feed(engine, rows(a=["x", "y", "z", "x"] * 50, v=noise((200, 4))))
    notices = [note for name in "bc" for note in feed(engine, rows(**{name: noise(20)})).notices]
    assert engine.trackers["all"].describe() == {
        "a": "category of many values",
        "v": "not watched: more numbers than limits.fields",
        "b": "number",
    }
    assert "as many fields as limits.fields" in notices[-1]


def test_at_the_limit_of_memory_keys_are_refused_and_the_others_go_on():
    engine, refused = Engine(configure(records__key="k", limits__memory="3MB")), set()
    for turn in range(45):
        outcome = feed(engine, rows(k=list("abcdefgh") * 10, v=noise((80, 64), turn)))
        refused |= {rejection.key for rejection in outcome.rejections}
        assert sum(len(engine.snapshot(key)) for key in engine.keys) < 3e6
    watched = {key for key, tracker in engine.trackers.items() if tracker.observations == 450}
    assert watched
    assert refused == set("abcdefgh") - watched


def test_records_that_grow_count_too():
    engine = Engine(configure(records__key="k", limits__memory="1MB"))
    feed(engine, [*of("steady", noise(250)), *of("wide", noise(250)), *of("young", [1.0])])
    assert feed(engine, rows(k=["young"] * 150, v=noise((150, 1000)))).evicted == ["young"]
    outcome = feed(engine, rows(k=["wide"] * 40, x=noise(40), v=noise((40, 200))))
    assert (outcome.evicted, list(engine.keys)) == (["wide"], ["steady"])
    assert "limits.memory" in outcome.notices[-1]
