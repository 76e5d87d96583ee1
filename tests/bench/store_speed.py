"""Finding calls in a store."""

import json

from measure import expect, finish, output_of, started, wall_s
from report import Report
from workloads import CLANG, HERE, XRAY, producer_libraries

CALLS = 1_000_000
FILTERS = {"": CALLS, "captured.tenant == 777": CALLS // 100, 'data.plan == "trial"': CALLS // 100}


def history(report: Report) -> None:
    """history among a million stored calls"""
    report.heading("history, among a million calls")
    output_of([CLANG, "-O2", "-g", *XRAY, f"-I{HERE.parents[1]}/client/producer/include",
               HERE.parent / "programs/tenants.c", *producer_libraries(), "-o", "tenants"])
    with open("jobs", "w+") as jobs:
        print("serve", CALLS, file=jobs, flush=True)
        jobs.seek(0)
        with started(["xrayctl", "explain", "handle", "--over", "0", "--capture", "handle(tenant)",
                      "--store", "slow.db", "--store-size", "2G", "-o", "/dev/null", "--",
                      "./tenants"], stdin=jobs, NO_WAITS="1") as watch:
            finish(watch)
    for text, count in FILTERS.items():
        command = ["xrayctl", "history", "slow.db", "--filter", text]
        summary = output_of([*command, "--format", "json", "--count", "1"]).splitlines()[0]
        expect("calls found", json.loads(summary)["count"], count)
        report.at_most(text or "all", wall_s(command, 3), "s", 1)
