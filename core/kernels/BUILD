load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

cc_library(
    name = "fold",
    srcs = [
        "fold.cc",
        "integer_average.cc",
        "integer_average.h",
        "simd_fold.cc",
        "simd_fold.h",
    ],
    hdrs = ["fold.h"],
    deps = [
        "//core/tensor",
        "//third_party:hwy",
    ],
)

cc_library(
    name = "local",
    srcs = ["local.cc"],
    hdrs = ["local.h"],
    deps = [
        ":fold",
        "//core/dispatch",
    ],
)

# Each file defines operators with their local kernels. Ranks link these too,
# to check their calls.
cc_library(
    name = "operators",
    srcs = [
        "barrier.cc",
        "broadcast.cc",
        "exchanges.cc",
        "reduce_scatter.cc",
        "reductions.cc",
        "sparse_allreduce.cc",
        "topk.cc",
        "transfers.cc",
    ],
    deps = [":local"],
    alwayslink = True,
)

# The kernels that only a worker runs.
muster_library(
    name = "kernels",
    srcs = [
        "checked.cc",
        "compressed.cc",
        "gloo_calls.cc",
        "gloo_calls.h",
        "hierarchical.cc",
        "overlap.cc",
        "overlap.h",
        "remote_inputs.cc",
        "sliced.cc",
        "whole.cc",
    ],
    deps = [
        ":local",
        ":operators",
        "//third_party:gloo",
    ],
    alwayslink = True,
)
