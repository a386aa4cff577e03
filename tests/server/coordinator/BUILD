load("//tests:defs.bzl", "muster_tests")

muster_tests(deps = ["//server/coordinator"])
