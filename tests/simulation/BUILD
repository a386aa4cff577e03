load("//tests:defs.bzl", "muster_tests")
load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "generation.cc",
        "job.cc",
        "store_client.cc",
        "world.cc",
    ],
    hdrs = [
        "generation.h",
        "job.h",
        "store_client.h",
        "world.h",
    ],
    deps = [
        "//core/transport/control",
        "//server/coordinator/state",
        "//server/worker/failures",
        "//server/worker/generation",
    ],
)

muster_tests(
    name = "tests",
    timeout = "moderate",
    deps = [":simulation"],
)
