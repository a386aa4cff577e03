package(default_visibility = ["//:core_users"])

cc_library(
    name = "local",
    srcs = [
        "fold.cc",
        "local.cc",
    ],
    hdrs = [
        "fold.h",
        "local.h",
    ],
    deps = [
        "//core/dispatch",
        "//third_party:hwy",
    ],
)

# Each file defines operators with their local kernels. Ranks link these too,
# to check their calls.
cc_library(
    name = "operators",
    srcs = [
        "allgather.cc",
        "barrier.cc",
        "broadcast.cc",
        "reductions.cc",
    ],
    deps = [":local"],
    alwayslink = True,
)

# The kernels that only a worker needs.
cc_library(
    name = "kernels",
    srcs = [
        "hierarchical.cc",
        "sliced.cc",
    ],
    deps = [
        ":local",
        ":operators",
        "//third_party:gloo",
    ],
    alwayslink = True,
)
