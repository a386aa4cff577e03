package(default_visibility = ["//visibility:public"])

# The `--config` of the same name links each of these into every program.

cc_library(
    name = "address",
    srcs = ["address.cc"],
    alwayslink = True,
)

cc_library(
    name = "thread",
    srcs = ["thread.cc"],
    deps = ["//third_party:absl"],
    alwayslink = True,
)
