# `--config=thread` links this into every program.
cc_library(
    name = "hooks",
    srcs = ["hooks.cc"],
    visibility = ["//visibility:public"],
    deps = ["//third_party:absl"],
    alwayslink = True,
)
