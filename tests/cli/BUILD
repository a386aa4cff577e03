load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    deps = [
        "//cli/commands:link_check",
        "//cli/format:trace_events",
    ],
)
