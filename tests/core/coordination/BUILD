load("//tests:defs.bzl", "muster_tests")

cc_library(
    name = "rig",
    testonly = True,
    hdrs = ["rig.h"],
    visibility = ["//tests/core:__subpackages__"],
    deps = [
        "//core/coordination",
        "//tests/support",
    ],
)

muster_tests(
    name = "tests",
    deps = [":rig"],
)
