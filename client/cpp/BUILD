package(default_visibility = ["//:client_users"])

# Collectives. It needs no gRPC: a rank talks to its worker alone.
cc_library(
    name = "group",
    srcs = [
        "attachment.cc",
        "attachment.h",
        "buffer_loans.cc",
        "buffer_loans.h",
        "group.cc",
        "membership.cc",
        "membership.h",
        "placer.cc",
        "placer.h",
    ],
    hdrs = ["group.h"],
    deps = [
        ":environment",
        ":fork_guard",
        "//core/bucket",
        "//core/channel",
        "//core/kernels:operators",
    ],
)

cc_library(
    name = "store",
    srcs = ["store.cc"],
    hdrs = ["store.h"],
    deps = [
        ":coordinator_client",
        "//proto:store_grpc",
    ],
)

cc_library(
    name = "coordinator_client",
    srcs = ["coordinator_client.cc"],
    hdrs = ["coordinator_client.h"],
    deps = [
        ":environment",
        ":fork_guard",
        "//proto/rpc",
    ],
)

cc_library(
    name = "environment",
    srcs = ["environment.cc"],
    hdrs = ["environment.h"],
    deps = ["//core/base"],
)

cc_library(
    name = "fork_guard",
    srcs = ["fork_guard.cc"],
    hdrs = ["fork_guard.h"],
    visibility = ["//visibility:private"],
    deps = ["//core/base"],
)
