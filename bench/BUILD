load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "method",
    srcs = [
        "method.cc",
        "trial.cc",
    ],
    hdrs = [
        "method.h",
        "trial.h",
    ],
    visibility = [
        "//bench/programs:__pkg__",
        "//cli:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/tensor"],
)
