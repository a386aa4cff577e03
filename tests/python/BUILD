[
    sh_test(
        name = test.removesuffix(".py"),
        timeout = "long" if test == "torch_suite_test.py" else "moderate",
        srcs = ["run.sh"],
        args = ["$(location %s)" % test],
        data = [
            test,
            "conftest.py",
            "ranks.py",
            "torch_suite.py",
            "//docs:pytorch.md",
            "//examples:elastic.py",
            "//examples:hello.py",
            "//examples:train_torch.py",
            "//tools:wheel",
        ],
    )
    for test in glob(["*_test.py"])
]
