cc_library(
    name = "rpc",
    srcs = ["rpc.cc"],
    hdrs = ["rpc.h"],
    visibility = ["//:grpc_users"],
    deps = [
        "//proto:status",
        "//third_party:grpc",
    ],
)
