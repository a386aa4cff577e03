MORE_DATA = {
    "durability_test.py": [
        "samples/sqlite_version2.db",
        "servers.py",
        "//docs:operations.md",
    ],
    "chart_test.py": [
        "kubelet.py",
        "kubernetes.py",
        "//deploy:chart",
        "//tests/soak:hosts.py",
    ],
    "http_test.py": [
        "alert_cases.yml",
        "browser.py",
        "//deploy:alerts.yml",
        "//tests/fleet:stuck",
    ],
}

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
        ] + MORE_DATA.get(test, []),
    )
    for test in glob(["*_test.py"])
]
