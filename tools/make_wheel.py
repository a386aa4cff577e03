"""Writes the wheel, with the binary, the C library and what they need beyond libc and libstdc++.

    make_wheel.py OUTPUT_FOLDER BINARY LIBRARY HEADER

The wheel has no extension module, so it serves every Python from 3.10 on.
"""

import base64
import hashlib
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

PACKAGE = Path("client/python/muster")
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(programs: list[Path]) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output_of("ldd", *programs))
    return {name: Path(path) for name, path in found if not SYSTEM.match(name)}


def private(name: str) -> str:
    """A process loads one library of each name, and Python's own may be of another version."""
    return name.replace(".so", "-muster.so", 1)


def bundle(source: Path, target: Path, libraries: dict[str, Path]) -> None:
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
    output_of("strip", "--strip-unneeded", target)
    needed = [
        name
        for name in output_of("patchelf", "--print-needed", target).split()
        if name in libraries
    ]
    for name in needed:
        output_of("patchelf", "--replace-needed", name, private(name), target)
    if ".so" in target.name:
        output_of("patchelf", "--set-soname", target.name, target)
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)


def copy_licences(libraries: dict[str, Path], folder: Path) -> None:
    folder.mkdir()
    owners = output_of(
        "dpkg-query", "--search", *(f"*/{path.resolve().name}" for path in libraries.values())
    )
    for package in {line.split(":")[0] for line in owners.splitlines()}:
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package)


def main() -> None:
    output, binary, library, header = map(Path, sys.argv[1:])
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    name = f"{project['name']}-{project['version']}"
    tag = f"py3-none-linux_{platform.machine()}"

    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        package = root / "muster"
        shutil.copytree(
            PACKAGE,
            package,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copyfile,
        )
        libraries = libraries_of([binary, library])
        bundle(binary, package / "bin/muster", libraries)
        bundle(library, package / "lib/libmuster.so", libraries)
        for soname, path in libraries.items():
            bundle(path, package / "lib" / private(soname), libraries)
        (package / "include").mkdir()
        shutil.copyfile(header, package / "include/muster.h")

        info = root / f"{name}.dist-info"
        info.mkdir()
        copy_licences(libraries, info / "licenses")
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: muster\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
            f"Summary: {project['description']}\nRequires-Python: {project['requires-python']}\n"
        )
        groups = {"console_scripts": project["scripts"], **project["entry-points"]}
        (info / "entry_points.txt").write_text(
            "".join(
                f"[{group}]\n{key} = {value}\n"
                for group, entries in groups.items()
                for key, value in entries.items()
            )
        )

        record = []
        with zipfile.ZipFile(output / f"{name}-{tag}.whl", "w") as wheel:
            for path in sorted(path for path in root.rglob("*") if path.is_file()):
                data = path.read_bytes()
                entry = zipfile.ZipInfo(str(path.relative_to(root)))
                entry.external_attr = path.stat().st_mode << 16
                wheel.writestr(entry, data, zipfile.ZIP_DEFLATED, 3)
                digest = (
                    base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
                )
                record.append(f"{entry.filename},sha256={digest},{len(data)}\n")
            wheel.writestr(
                zipfile.ZipInfo(f"{info.name}/RECORD"), "".join(record) + f"{info.name}/RECORD,,\n"
            )


if __name__ == "__main__":
    main()
