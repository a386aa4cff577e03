cc_binary(
    name = "muster",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//bench:method",
        "//client/cpp:coordinator_client",
        "//client/cpp:group",
        "//client/cpp:store",
        "//proto:ledger_grpc",
        "//proto:rendezvous_grpc",
        "//server/coordinator",
        "//server/worker",
    ],
)
