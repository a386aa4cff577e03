load("//tests:defs.bzl", "muster_tests")

cc_library(
    name = "rig",
    testonly = True,
    hdrs = ["rig.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//server/coordinator/state",
        "//server/coordinator/state/ledger",
        "//tests/support",
    ],
)

muster_tests(
    name = "tests",
    deps = [":rig"],
)
