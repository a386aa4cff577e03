workspace(name = "muster")

load("//third_party:mpi.bzl", "mpi_repository")

# Bazel would download these three. Debian has two, and the third is a shim.
local_repository(
    name = "rules_cc",
    path = "/usr/share/bazel/rules/cc",
)

local_repository(
    name = "bazel_skylib",
    path = "/usr/share/bazel/tools/skylib",
)

local_repository(
    name = "rules_python",
    path = "third_party/rules_python",
)

new_local_repository(
    name = "grpc_proto",
    build_file_content = 'exports_files(glob(["**/*.proto"]))',
    path = "/usr/share/grpc-proto",
)

mpi_repository(name = "mpi")
