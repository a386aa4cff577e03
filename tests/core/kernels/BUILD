load("//tests:defs.bzl", "muster_tests")

muster_tests(deps = ["//core/kernels:local"])
