"""Checks the layout of the C code under the folders that are named.

A module is a source file and its header. The build keeps folders from including each other in a
circle; this keeps each folder small, and its modules from becoming a tangle.
"""
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator

CIRCLE_MAX = 4
FOLDER_MAX = 20
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)

Graph = dict[Path, set[Path]]


def resolve(name: str, source: Path) -> Path | None:
    """The header that an include names: beside the source, or under a folder above it."""
    return next((folder / name for folder in source.parents if (folder / name).is_file()), None)


def read_graph(sources: list[Path]) -> Graph:
    graph: Graph = {source.with_suffix(""): set() for source in sources}
    for source in sources:
        for name in INCLUDE.findall(source.read_text()):
            header = resolve(name, source)
            if header and header.with_suffix("") in graph:
                graph[source.with_suffix("")].add(header.with_suffix(""))
    return graph


def reachable(graph: Graph, start: Path) -> set[Path]:
    seen, waiting = {start}, [start]
    while waiting:
        new = graph[waiting.pop()] - seen
        seen |= new
        waiting += new
    return seen


def circles(graph: Graph) -> set[frozenset[Path]]:
    reach = {module: reachable(graph, module) for module in graph}
    return {frozenset(other for other in reach[module] if module in reach[other])
            for module in graph}


def findings(root: Path) -> Iterator[str]:
    sources = sorted(root.rglob("*.[ch]"))
    if not sources:
        yield f"{root}: there is no C code here"
    for source in sources:
        for name in INCLUDE.findall(source.read_text()):
            if ".." in Path(name).parts:
                yield f'{source}: "{name}" goes around the layers; include it by its part'
    graph = read_graph(sources)
    for folder, count in Counter(module.parent for module in graph).items():
        if count > FOLDER_MAX:
            yield f"{folder}: {count} modules in one folder; the most is {FOLDER_MAX}"
    for circle in circles(graph):
        if len(circle) > CIRCLE_MAX:
            names = ", ".join(sorted(map(str, circle)))
            yield f"{len(circle)} modules include each other; the most is {CIRCLE_MAX}: {names}"


def main() -> None:
    found = [finding for root in sys.argv[1:] for finding in findings(Path(root))]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
