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

cc_binary(
    name = "muster",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "survey.*",
            "trace_events.*",
        ],
    ),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        ":survey",
        ":trace_events",
        "//bench:method",
        "//client/cpp:coordinator_client",
        "//client/cpp:group",
        "//client/cpp:store",
        "//proto:dispatch_grpc",
        "//proto:ledger_grpc",
        "//proto:rendezvous_grpc",
        "//server/coordinator",
        "//server/serving",
        "//server/worker",
    ],
)
