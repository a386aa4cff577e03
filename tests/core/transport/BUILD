load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    deps = [
        "//core/transport/control",
        "//core/transport/data",
        "//core/transport/data/tcp",
    ],
)
