"""
Checks `explain` on PostgreSQL: whatever a tree shows under a function really ran inside it.

The truth is every call path of a build with no tail calls, traced with no budget. An ordinary build
then runs the same statements, with a budget and without.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Iterator

from measure import Failure, expect, finish, output_of, started
from postgres import AS_USER, Cluster
from workloads import BUILD

ROOT = "exec_simple_query"
ROUNDS = 5
# The paths that write the log depend on timing, so the statements that are traced write none.
SETUP = (
    "CREATE UNLOGGED TABLE orders (id int PRIMARY KEY, owner int, note text)",
    "INSERT INTO orders SELECT n, n % 97, md5(n::text) FROM generate_series(1, 2000) n",
    "ANALYZE orders",
)
STATEMENTS = (
    "SELECT count(*) FROM generate_series(1, 50000)",
    "SELECT pg_sleep(0.05)",
    "SELECT owner, max(upper(note)), sum(length(note)) FROM orders GROUP BY 1 ORDER BY 2",
    "SELECT a.id FROM orders a JOIN orders b ON a.owner = b.id WHERE b.note LIKE 'a%'",
    "SELECT json_agg(o) FROM orders o WHERE note ~ '^[0-4]' AND id < 200",
    "DO 'BEGIN PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN NULL; END'",
)

Node = dict[str, Any]


def execute(cluster: Cluster, statements: tuple[str, ...]) -> None:
    output_of(cluster.tool("psql", *(f"--command={text}" for text in statements)))


def traced(variant: str, name: str, *view: str) -> str:
    """The output of a view of a new server, which runs the statements."""
    cluster = Cluster(variant, name)
    with started(cluster.server()), cluster.serving():
        execute(cluster, SETUP)
    output = cluster.data / "output"
    # xrayctl and its daemon run as the server's user too.
    command = [*AS_USER, "xrayctl", *view, "-o", output, "--", *cluster.server()[len(AS_USER):]]
    with started(command) as viewer:
        with cluster.serving():
            for _ in range(ROUNDS):
                execute(cluster, STATEMENTS)
        finish(viewer)
    return output.read_text()


def source_name(symbol: str) -> str:
    """The builds may differ in gcc's clones, such as f.part.0."""
    return symbol.split(".")[0].split(" ")[0]


def true_callers() -> dict[str, set[str]]:
    """For each function, all that were open while it ran."""
    callers = defaultdict(set)
    for line in traced("nosibling", "truth", "flame", "--format", "folded").splitlines():
        path = [source_name(symbol) for symbol in line.rsplit(" ", 1)[0].split(";")]
        for depth, function in enumerate(path):
            callers[function].update(path[:depth + 1])
    return callers


def edges(node: Node) -> Iterator[tuple[str, str]]:
    for child in node["children"]:
        if "sampled" in child:
            continue
        yield source_name(node["function"]), source_name(child["function"])
        yield from edges(child)


def check(callers: dict[str, set[str]], name: str, budget: str) -> None:
    text = traced("sleds", name, "explain", ROOT, "--over", "1us", "--budget", budget, "--format",
                  "json")
    rows = [json.loads(line) for line in text.splitlines()]
    calls = [row for row in rows if row["type"] == "call" and row["end"] != "running"]
    seen = Counter(edge for call in calls for edge in edges(call))
    # The builds inline a few functions differently, and the truth says nothing of those.
    known = [edge for edge in seen if edge[0] in callers and edge[1] in callers]
    print(f"budget {budget}: {len(calls)} calls, with {len(known):,} pairs of caller and callee")
    expect("statements explained", len(calls), ROUNDS * len(STATEMENTS))
    expect("functions were muted", any(row["type"] == "muted" for row in rows), budget != "off")
    expect("the truth covers the trees", len(known) > 0.95 * len(seen), True)
    expect("callees that never ran inside their caller",
           {edge: seen[edge] for edge in known if edge[0] not in callers[edge[1]]}, {})


def main() -> int:
    sys.setrecursionlimit(10_000)
    with tempfile.TemporaryDirectory(prefix="xrayd-soak-", dir="/tmp") as scratch:
        os.chdir(scratch)
        os.chmod(scratch, 0o755)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, part)
        os.environ["PATH"] = f"{Path('bin').resolve()}:{os.environ['PATH']}"
        try:
            callers = true_callers()
            check(callers, "whole", "off")
            check(callers, "budgeted", "2%")
        except Failure as failure:
            print(f"FAILED: {failure}")
            return 1
    print("Every callee ran inside its caller")
    return 0


if __name__ == "__main__":
    sys.exit(main())
