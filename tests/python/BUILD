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
        ] + ([
            "alert_cases.yml",
            "browser.py",
            "//deploy:alerts.yml",
            "//tests/fleet",
        ] if test == "http_test.py" else []),
    )
    for test in glob(["*_test.py"])
]
