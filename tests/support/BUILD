package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "support",
    srcs = [
        "reference.cc",
        "temp_folder.cc",
    ],
    hdrs = [
        "matchers.h",
        "reference.h",
        "temp_folder.h",
    ],
    deps = [
        "//core/work",
        "//third_party:gtest",
    ],
)

cc_library(
    name = "processes",
    srcs = [
        "cluster.cc",
        "guarded_tensor.cc",
        "linearizability.cc",
        "process.cc",
        "ranks.cc",
        "trial.cc",
    ],
    hdrs = [
        "cluster.h",
        "guarded_tensor.h",
        "linearizability.h",
        "process.h",
        "ranks.h",
        "trial.h",
    ],
    data = ["//cli:muster"],
    deps = [
        ":support",
        "//client/cpp:group",
    ],
)
