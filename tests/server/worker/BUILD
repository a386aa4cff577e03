load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    deps = [
        "//client/cpp:group",
        "//client/cpp/watch",
        "//server/coordinator",
        "//server/worker",
    ],
)
