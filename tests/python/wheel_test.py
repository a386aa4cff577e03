"""What the wheel contains, and where it runs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import muster
from ranks import PATIENCE

PACKAGE = Path(muster.__file__).parent
SYSTEM_LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))

# One rank on each of two workers, so that the data passes through the bundled Gloo.
JOB_ON_OLDEST_SYSTEM = r"""
import os, re, torch, torch.distributed as dist
from pathlib import Path
from ranks import Cluster, on_layout, servers_with, with_torch

def check_libraries(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    (libc,) = set(re.findall(r"/\S*/libc\.so\S*", maps))
    (libstdcxx,) = set(re.findall(r"/\S*/libstdc\+\+\.so\S*", maps))
    assert b"GLIBC_2.36" not in Path(libc).read_bytes()
    assert b"GLIBCXX_3.4.30" not in Path(libstdcxx).read_bytes()

def body(rank):
    values = torch.full([100_000], rank + 1.0)
    dist.all_reduce(values, async_op=True).get_future().wait()
    check_libraries("self")
    return values.unique().tolist()

with Cluster(workers=2) as cluster:
    sums = on_layout(cluster, "01", with_torch(body))
    servers = servers_with("TEST_JOB=" + os.environ["TEST_JOB"])
    for pid in servers:
        check_libraries(pid)
print(os.confstr("CS_GNU_LIBC_VERSION"), sorted(servers.values()), sums)
"""


def test_job_runs_with_glibc_2_34_and_the_libstdcxx_of_gcc_11(tmp_path):
    # This folder takes the place of all of Debian's libraries.
    system = Path(os.environ["TEST_SRCDIR"], "oldest-system")
    for library in [*system.glob("*/*.so*"), SYSTEM_LIBRARIES / "libz.so.1"]:
        shutil.copy(library, tmp_path)
    # Without LD_PRELOAD, conda's Python would prefer the newer libraries of its environment.
    script = f"""
        mount --bind {tmp_path} {SYSTEM_LIBRARIES} || exit
        export LD_LIBRARY_PATH={SYSTEM_LIBRARIES} TEST_JOB={tmp_path}
        export LD_PRELOAD={SYSTEM_LIBRARIES}/libstdc++.so.6:{SYSTEM_LIBRARIES}/libgcc_s.so.1
        exec "$@"
    """
    job = [sys.executable, "-c", JOB_ON_OLDEST_SYSTEM]
    output = subprocess.check_output(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *job],
        cwd=Path(__file__).parent,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert output == "glibc 2.34 ['coordinator', 'worker', 'worker'] [[3.0], [3.0]]\n"


def test_tag_is_manylinux_2_34():
    tags = re.findall(r"^Tag: (.*)", metadata.distribution("muster").read_text("WHEEL"), re.M)
    assert tags == [f"py3-none-manylinux_2_34_{os.uname().machine}"]


def test_bundled_libraries_are_the_wheels_own_and_leave_pythons_alone():
    script = (
        "import muster; muster.shared_array(1); maps = open('/proc/self/maps').read();"
        "import ssl, sqlite3, zlib, torch; ssl.create_default_context(); print(maps)"
    )
    maps = subprocess.check_output([sys.executable, "-c", script], text=True)
    libraries = maps + subprocess.check_output(["ldd", PACKAGE / "bin/muster"], text=True)
    ours = [line for line in libraries.splitlines() if re.search("absl|gloo|protobuf", line)]
    assert ours and all(str(PACKAGE) in line for line in ours)


def test_what_debian_has_as_an_archive_is_linked_statically():
    binary = subprocess.check_output(["ldd", PACKAGE / "bin/muster"], text=True)
    assert not re.findall("lib(?:absl|grpc|protobuf|sqlite)", binary)
    library = subprocess.check_output(["ldd", PACKAGE / "lib/libmuster.so"], text=True)
    assert "libgrpc" not in library


def test_bundled_and_static_libraries_have_their_licences():
    licences = {file.name for file in metadata.files("muster") if "licenses" in file.parts}
    assert {"libgloo0", "libssl3", "libgrpc-dev", "libcli11-dev", "Apache-2.0"} <= licences


def test_last_four_releases_of_pytorch_have_an_adapter():
    major, newest = map(int, metadata.version("torch").split(".")[:2])
    assert {path.name for path in PACKAGE.glob("lib/libmuster_torch_*")} == {
        f"libmuster_torch_{major}.{minor}.so" for minor in range(newest - 3, newest + 1)
    }
