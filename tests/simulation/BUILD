load("//tests:defs.bzl", "muster_tests")
load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "job.cc",
        "store_client.cc",
        "world.cc",
    ],
    hdrs = [
        "job.h",
        "store_client.h",
        "world.h",
    ],
    deps = ["//server/coordinator/state"],
)

muster_tests(
    name = "tests",
    timeout = "moderate",
    deps = [":simulation"],
)
