"""Imports point one way: from the command line down to the engine, and from `monitor` to `detectors`."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"cli"},
    {"daemon", "check", "replay", "report"},
    {"kafka", "prometheus", "metrics", "files", "demo", "offline"},
    {"engine"},
    {"formats", "records", "events"},
    {"config", "batch", "errors"},
]
DEPTH = {package: depth for depth, packages in enumerate(LAYERS) for package in packages}
THE_WORLD = {"kafka", "logging", "os", "pathlib", "prometheus_client", "socket", "time"}


def imports(folder):
    """Each import under `folder`, as the parts of the importing file's path and of the imported name."""
    for path in (ROOT / folder).rglob("*.py"):
        source = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((source, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = [*(source[: -node.level] if node.level else ()), *(node.module or "").split(".")]
                yield from ((source, [*filter(None, module), alias.name]) for alias in node.names)


def test_no_package_of_the_monitor_imports_one_above_it():
    inner = [(s[1], t[1]) for s, t in imports("monitor") if t[0] == "monitor" and not s[1].startswith("__")]
    assert ("engine", "records") in inner
    assert {package for pair in inner for package in pair} <= DEPTH.keys()
    assert [(source, target) for source, target in inner if DEPTH[target] < DEPTH[source]] == []


def test_detectors_never_import_the_monitor():
    assert [source for source, target in imports("detectors") if target[0] == "monitor"] == []


def test_the_detectors_and_the_engine_do_not_touch_the_world():
    pure = [pair for folder in ("detectors", "monitor/engine", "monitor/records") for pair in imports(folder)]
    # Only the cache of compiled code has to look at files.
    assert {source for source, target in pure if target[0] in THE_WORLD} == {("detectors", "compiled")}


def test_nothing_is_unpickled():
    assert [
        s for folder in ("detectors", "monitor") for s, target in imports(folder) if target[0] == "pickle"
    ] == []
