cc_binary(
    name = "fleet",
    testonly = True,
    srcs = ["fleet.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//core/transport",
        "//proto:workers_grpc",
        "//proto/rpc",
    ],
)
