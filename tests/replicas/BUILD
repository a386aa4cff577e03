cc_binary(
    name = "failover",
    testonly = True,
    srcs = ["failover.cc"],
    deps = ["//tests/support:processes"],
)

# Alone, since the replicas lose their two-second leases on a busy machine.
sh_test(
    name = "failover_test",
    timeout = "moderate",
    srcs = ["run.sh"],
    data = [":failover"],
    tags = ["exclusive"],
)
