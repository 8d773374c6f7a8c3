"""The shape of the C++ source. A unit is a header with the .cpp of its name, or either alone."""

import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter

from places import SOURCE

MOST_UNITS = 21
FILES = sorted(
    path
    for folder in ("shim", "tools", "tests")
    for path in (SOURCE / folder).rglob("*")
    if path.suffix in (".cpp", ".hpp", ".h")
)


def unit_of(path):
    return path.relative_to(SOURCE).with_suffix("")


def headers_of(path):
    """The project's own, each from the nearest folder above `path` that has it, or else the shim."""
    roots = [*path.parents[: len(unit_of(path).parts)], SOURCE / "shim"]
    for name in re.findall(r'^# *include "(.*?)"', path.read_text(), re.M):
        if found := [root / name for root in roots if (root / name).exists()]:
            yield found[0].resolve()


def a_loop_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " <- ".join(map(str, error.args[1]))
    return None


def test_no_folder_has_more_units_than_a_reader_can_take_in():
    counts = Counter(unit.parent for unit in set(map(unit_of, FILES)))
    assert {str(folder): count for folder, count in counts.items() if count > MOST_UNITS} == {}


def test_no_includes_form_a_loop_between_units():
    graph = {unit_of(path): set() for path in FILES}
    for path in FILES:
        graph[unit_of(path)] |= set(map(unit_of, headers_of(path))) - {unit_of(path)}
    # Both ways of naming a header are followed.
    edges = {(str(unit), str(other)) for unit, others in graph.items() for other in others}
    assert ("tools/gpushim/main", "tools/gpushim/run/run") in edges
    assert ("tools/gpushim/lower", "shim/base/files") in edges
    assert a_loop_in(graph) is None
