"""Declares a test for each *_test.cc of a package."""

def muster_tests(name, deps, data = [], timeout = "short"):
    """Every test of the package gets these `deps` and `data`. `name` runs them all."""
    native.test_suite(name = name)
    for source in native.glob(["*_test.cc"]):
        native.cc_test(
            name = source.removesuffix(".cc"),
            srcs = [source],
            data = data,
            timeout = timeout,
            deps = deps + ["//tests/support"],
        )
