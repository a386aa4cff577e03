load("//tools:cc.bzl", "muster_library")

cc_library(
    name = "storage",
    hdrs = ["storage.h"],
    visibility = ["//server/coordinator:__subpackages__"],
    deps = [
        "//core/coordination",
        "//third_party:xxhash",
    ],
)

muster_library(
    name = "coordinator",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//core/coordination",
        "//core/kernels",
        "//proto:dispatch_grpc",
        "//proto:ledger_grpc",
        "//proto:rendezvous_grpc",
        "//proto:store_grpc",
        "//proto:workers_grpc",
        "//server/coordinator/etcd",
        "//server/coordinator/page",
        "//server/serving",
        "//third_party:sqlite3",
    ],
)
