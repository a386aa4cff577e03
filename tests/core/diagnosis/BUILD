load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    deps = ["//core/diagnosis"],
)
