# The tools link this in other ways too.
cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        "//cli/commands",
        "//cli/flags",
        "//cli/servers",
        "//core/base",
        "//core/runtime",
        "//rpc",
    ],
)

cc_binary(
    name = "muster",
    visibility = [
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [":main"],
)
