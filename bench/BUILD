cc_library(
    name = "method",
    srcs = ["method.cc"],
    hdrs = ["method.h"],
    visibility = [
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/base"],
)

cc_binary(
    name = "gloo_allreduce",
    srcs = ["gloo_allreduce.cc"],
    # Gloo's sum is a template in its headers, and deserves to be vectorized.
    copts = ["-O3"],
    deps = [
        ":method",
        "//third_party:gloo",
    ],
)

cc_binary(
    name = "mpi_allreduce",
    srcs = ["mpi_allreduce.cc"],
    tags = ["manual"],
    deps = [
        ":method",
        "@mpi",
    ],
)
