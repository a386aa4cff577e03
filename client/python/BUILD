filegroup(
    name = "python",
    srcs = glob(["muster/**/*.py"]) + ["muster/py.typed"],
    visibility = ["//:client_users"],
)
