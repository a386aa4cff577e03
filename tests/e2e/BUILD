load("//tests:defs.bzl", "muster_tests")

muster_tests(
    name = "tests",
    timeout = "moderate",
    data = [
        "//examples:demo.sh",
        "//examples:hello",
        "//examples:mistake",
        "//examples:train",
    ],
    deps = [
        "//client/cpp:store",
        "//core/channel",
        "//core/transport",
        "//tests/support:processes",
    ],
)
