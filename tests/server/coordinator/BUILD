load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    timeout = "moderate",
    deps = [
        "//server/coordinator",
        "//tests/support:processes",
    ],
)
