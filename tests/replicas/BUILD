cc_binary(
    name = "failover",
    testonly = True,
    srcs = ["failover.cc"],
    deps = ["//tests/support:processes"],
)

# Alone, since it holds the replicas to their deadline.
sh_test(
    name = "failover_test",
    timeout = "moderate",
    srcs = ["run.sh"],
    data = [":failover"],
    tags = ["exclusive"],
)
