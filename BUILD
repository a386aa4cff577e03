exports_files([
    ".clang-tidy",
    "README.md",
    "pyproject.toml",
])

# The arrows point one way: cli -> server, client -> core -> proto.

package_group(
    name = "core_users",
    includes = [":grpc_users"],
    packages = ["//core/..."],
)

# Everything but core, which knows no gRPC.
package_group(
    name = "grpc_users",
    packages = [
        "//bench/...",
        "//cli/...",
        "//client/...",
        "//proto/...",
        "//server/...",
        "//tests/...",
    ],
)

package_group(
    name = "server_users",
    packages = [
        "//cli/...",
        "//server/...",
        "//tests/...",
    ],
)

package_group(
    name = "client_users",
    packages = [
        "//bench/...",
        "//cli/...",
        "//client/...",
        "//examples/...",
        "//tests/...",
        "//tools",
    ],
)
