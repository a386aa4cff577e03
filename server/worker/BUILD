load("//tools:cc.bzl", "muster_library")

RANK_CHANNEL = [
    "member.h",
    "rank_channel.h",
]

# Apart, so that it can be fuzzed without gRPC.
cc_library(
    name = "rank_channel",
    srcs = ["rank_channel.cc"],
    hdrs = RANK_CHANNEL,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/channel",
        "//core/transport",
    ],
)

muster_library(
    name = "worker",
    srcs = glob(
        ["*.cc"],
        exclude = ["rank_channel.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = RANK_CHANNEL,
    ),
    visibility = ["//:server_users"],
    deps = [
        ":rank_channel",
        "//core/coordination",
        "//core/kernels",
        "//core/message",
        "//proto:collectives_grpc",
        "//proto:workers_grpc",
        "//server/serving",
    ],
)
