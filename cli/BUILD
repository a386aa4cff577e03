load("//tools:cc.bzl", "muster_library")

cc_library(
    name = "survey",
    srcs = ["survey.cc"],
    hdrs = ["survey.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/base"],
)

cc_library(
    name = "trace_events",
    srcs = ["trace_events.cc"],
    hdrs = ["trace_events.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/work",
        "//proto:ledger",
        "//proto:trace",
    ],
)

genrule(
    name = "version",
    srcs = ["//:pyproject.toml"],
    outs = ["version.h"],
    cmd = "sed -n 's/^version = /#define MUSTER_VERSION /p' $< >$@",
)

muster_library(
    name = "commands",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "survey.*",
            "trace_events.*",
        ],
    ) + [":version"],
    # CLI11 alone takes as long to compile as a batch.
    alone = ["command.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":survey",
        ":trace_events",
        "//bench:method",
        "//client/cpp:coordinator_client",
        "//client/cpp:group",
        "//client/cpp:private_servers",
        "//client/cpp:store",
        "//core/message",
        "//proto:dispatch_grpc",
        "//proto:ledger_grpc",
        "//proto:rendezvous_grpc",
        "//proto:store_grpc",
        "//server/coordinator",
        "//server/serving",
        "//server/worker",
    ],
)

cc_binary(
    name = "muster",
    visibility = [
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [":commands"],
)
