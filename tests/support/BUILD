load("//tools:cc.bzl", "muster_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

muster_library(
    name = "support",
    srcs = [
        "reference.cc",
        "temp_folder.cc",
    ],
    hdrs = [
        "matchers.h",
        "parse.h",
        "reference.h",
        "temp_folder.h",
    ],
    deps = [
        "//core/work",
        "//third_party:gtest",
    ],
)

muster_library(
    name = "processes",
    srcs = [
        "certificates.cc",
        "cluster.cc",
        "etcd.cc",
        "guarded_tensor.cc",
        "linearizability.cc",
        "process.cc",
        "ranks.cc",
        "store_load.cc",
        "trial.cc",
    ],
    hdrs = [
        "certificates.h",
        "cluster.h",
        "etcd.h",
        "guarded_tensor.h",
        "linearizability.h",
        "process.h",
        "ranks.h",
        "store_load.h",
        "trial.h",
    ],
    data = ["//cli:muster"],
    deps = [
        ":support",
        "//client/cpp:group",
        "//client/cpp:store",
    ],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = ["//third_party:gtest"],
)
