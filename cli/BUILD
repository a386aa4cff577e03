cc_library(
    name = "survey",
    srcs = ["survey.cc"],
    hdrs = ["survey.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/base"],
)

cc_binary(
    name = "muster",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["survey.*"],
    ),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        ":survey",
        "//bench:method",
        "//client/cpp:coordinator_client",
        "//client/cpp:group",
        "//client/cpp:store",
        "//proto:dispatch_grpc",
        "//proto:ledger_grpc",
        "//proto:rendezvous_grpc",
        "//server/coordinator",
        "//server/worker",
    ],
)
