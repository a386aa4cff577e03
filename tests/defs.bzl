"""Declares a test for each *_test.cc of a package."""

load("//tools:cc.bzl", "muster_library")

def muster_tests(name, deps, data = [], timeout = "short"):
    """Links the package's tests into one program, and declares a test that runs those of each file.

    Args:
      name: The name of a test suite that has them all.
      deps: What the tests link.
      data: The files that they need.
      timeout: Of each file's tests.
    """
    sources = native.glob(["*_test.cc"])
    native.test_suite(name = name)
    muster_library(
        name = name + "_library",
        testonly = True,
        srcs = sources,
        deps = deps + ["//tests/support"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name + "_program",
        testonly = True,
        data = data,
        deps = [name + "_library", "//tests/support:main"],
    )
    for source in sources:
        native.sh_test(
            name = source.removesuffix(".cc"),
            srcs = [name + "_program"],
            data = [name + "_program"],
            timeout = timeout,
        )
