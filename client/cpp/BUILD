load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

muster_library(
    name = "group",
    srcs = [
        "attachment.cc",
        "attachment.h",
        "backlog.cc",
        "backlog.h",
        "binding.cc",
        "binding.h",
        "buffer_loans.cc",
        "buffer_loans.h",
        "callback_groups.cc",
        "callback_groups.h",
        "callback_lists.cc",
        "callback_lists.h",
        "collectives.cc",
        "collectives_client.cc",
        "collectives_client.h",
        "copy_orders.cc",
        "copy_orders.h",
        "enrolment.cc",
        "enrolment.h",
        "group.cc",
        "grpc_membership.cc",
        "hooks.cc",
        "joined_groups.cc",
        "joined_groups.h",
        "membership.cc",
        "membership.h",
        "memory_order.cc",
        "memory_order.h",
        "placer.cc",
        "placer.h",
        "shared_membership.cc",
        "shared_membership.h",
        "voter.cc",
        "voter.h",
        "worker_address.cc",
        "worker_address.h",
    ],
    hdrs = [
        "group.h",
        "options.h",
    ],
    deps = [
        ":coordinator_client",
        ":environment",
        ":fork_guard",
        ":private_servers",
        "//core/bucket",
        "//core/channel",
        "//core/kernels:operators",
        "//core/message",
        "//proto:collectives_grpc",
        "//proto:rendezvous_grpc",
        "//proto/rpc",
    ],
)

muster_library(
    name = "store",
    srcs = [
        "meeting.cc",
        "peeker.cc",
        "peeker.h",
        "store.cc",
        "withdrawals.cc",
        "withdrawals.h",
    ],
    hdrs = ["store.h"],
    deps = [
        ":coordinator_client",
        ":fork_guard",
        "//proto:rendezvous_grpc",
        "//proto:store_grpc",
    ],
)

muster_library(
    name = "coordinator_client",
    srcs = [
        "cancellation.cc",
        "coordinator_client.cc",
    ],
    hdrs = [
        "cancellation.h",
        "coordinator_client.h",
    ],
    deps = [
        ":environment",
        ":fork_guard",
        "//proto/rpc",
    ],
)

muster_library(
    name = "environment",
    srcs = [
        "environment.cc",
        "launchers.cc",
    ],
    hdrs = [
        "environment.h",
        "launchers.h",
    ],
    deps = ["//core/base"],
)

cc_library(
    name = "fork_guard",
    srcs = ["fork_guard.cc"],
    hdrs = ["fork_guard.h"],
    deps = ["//core/base"],
)

cc_library(
    name = "private_servers",
    srcs = ["private_servers.cc"],
    hdrs = ["private_servers.h"],
    deps = [
        ":environment",
        ":fork_guard",
        "//core/channel",
        "//proto:private_servers",
    ],
)
