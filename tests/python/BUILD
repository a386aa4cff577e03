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
    "etcd_test.py": [
        "samples/etcd_version2.json.gz",
        "servers.py",
    ],
    "flags_test.py": ["servers.py"],
    "networks_test.py": [
        "servers.py",
        "//deploy:systemd",
        "//tests/soak:hosts.py",
    ],
    "resources_test.py": ["servers.py"],
    "http_test.py": [
        "alert_cases.yml",
        "browser.py",
        "//deploy:alerts.yml",
        "//tests/fleet:stuck",
    ],
}

TAGS = {
    # The sandbox has only one user.
    "access_test.py": ["no-sandbox"],
    "resources_test.py": ["no-sandbox"],
    "torch_baseline_test.py": ["slow"],
}

[
    sh_test(
        name = test.removesuffix(".py"),
        timeout = "long" if test.startswith("torch_") else "moderate",
        srcs = ["run.sh"],
        args = ["$(location %s)" % test],
        data = [
            test,
            "conftest.py",
            "ranks.py",
            "torch_baseline.py",
            "torch_baseline.txt",
            "torch_suite.py",
            "//docs:pytorch.md",
            "//examples:elastic.py",
            "//examples:hello.py",
            "//examples:train_torch.py",
            "//tools:wheel",
        ] + MORE_DATA.get(test, []),
        tags = TAGS.get(test, []),
    )
    for test in glob(["*_test.py"])
]
