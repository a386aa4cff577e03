load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Ranks that use shared memory.
muster_library(
    name = "shm",
    srcs = glob(
        ["*.cc"],
        exclude = ["rank_channel.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["rank_channel.h"],
    ),
    deps = [
        ":rank_channel",
        "//core/base",
        "//core/diagnosis",
        "//core/io",
        "//core/shm",
        "//core/work",
        "//proto:channel",
        "//server/serving",
        "//server/worker/generation",
        "//server/worker/ranks",
    ],
)

# A target of its own, so that it can be fuzzed without gRPC.
cc_library(
    name = "rank_channel",
    srcs = ["rank_channel.cc"],
    hdrs = ["rank_channel.h"],
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/runtime",
        "//core/shm",
        "//core/tensor",
        "//core/transport/control",
        "//proto:channel",
    ],
)
