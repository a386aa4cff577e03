"""What the wheel contains, and where it runs."""

import os
import subprocess
import sys

import muster


def test_bundled_libraries_are_the_wheels_own_and_leave_pythons_alone():
    script = (
        "import muster; muster.shared_array(1); maps = open('/proc/self/maps').read();"
        "import ssl, sqlite3, zlib, torch; ssl.create_default_context(); print(maps)"
    )
    maps = subprocess.check_output([sys.executable, "-c", script], text=True)
    binary = os.path.join(os.path.dirname(muster.__file__), "bin/muster")
    libraries = maps + subprocess.check_output(["ldd", binary], text=True)
    ours = [
        line
        for line in libraries.splitlines()
        if any(name in line for name in ("grpc", "absl", "gloo", "protobuf"))
    ]
    assert ours and all(os.path.dirname(muster.__file__) in line for line in ours)
