"""How long three replicas on etcd are out of service after each kind of fault."""

import re
import statistics
from collections import defaultdict

from processes import Setting, output_of
from report import at_most, print_table

TARGET_SECONDS = 5


def run(setting: Setting) -> None:
    # The test causes the faults under load, checks the results, and prints the times.
    test = setting.bin.resolve() / "tests/replicas/failover_test"
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(setting.passes):
        command = "env", f"--chdir={test}.runfiles/muster", test
        for line in output_of(*command, MUSTER_TEST_ETCD=str(setting.etcd)):
            if found := re.match(r"(.*): back after (\S+) s", line):
                times[found[1]].append(float(found[2]))
    print_table(
        ["Fault", "Median seconds until service is back (most allowed)"],
        [
            [fault, at_most(statistics.median(each), TARGET_SECONDS)]
            for fault, each in times.items()
        ],
    )
