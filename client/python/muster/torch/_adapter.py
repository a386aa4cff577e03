"""Loads the adapter, the C++ library that connects PyTorch to Muster.

PyTorch has no stable C++ ABI, so an adapter fits only one minor release. The wheel has adapters for
the official builds of the latest releases. For any other build, the adapter's sources are compiled
at first use, and the result is kept in a cache that is private to the user.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import torch

_PACKAGE = Path(__file__).absolute().parents[1]
_LIBRARIES = _PACKAGE / "lib"
_SOURCES = _PACKAGE / "src"
_TORCH = Path(torch.__file__).parent

_OLDEST_RELEASE = (2, 8)
_FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden", "-s"]
_COMPILER_CHECK = """
#include <version>
#if __cplusplus < 202002L || _GLIBCXX_RELEASE < 11
#error needs C++20 and the libstdc++ of GCC 11 or later
#endif
"""
_INSTALL_COMPILER = (
    "Install GCC 11 or later (`apt install g++`, `dnf install gcc-c++` or "
    "`conda install -c conda-forge gxx`), or set CXX to such a compiler."
)


@functools.cache
def load() -> None:
    """Makes the adapter's operators available. Raises RuntimeError if that is not possible."""
    major, minor = map(int, re.findall(r"\d+", torch.__version__)[:2])
    if (major, minor) < _OLDEST_RELEASE:
        raise RuntimeError(
            "Muster's backend needs PyTorch {}.{} or later, ".format(*_OLDEST_RELEASE)
            + f"but this is {torch.__version__}. Upgrade it with `pip install --upgrade torch`."
        )
    # An adapter refers to this library and to PyTorch's by name only, so they are loaded first.
    ctypes.CDLL(str(_LIBRARIES / "libmuster.so"))
    prebuilt = _LIBRARIES / f"libmuster_torch_{major}.{minor}.so"
    if prebuilt.exists() and _is_official_release():
        # A later patch release may lack a function that the prebuilt adapter calls.
        with contextlib.suppress(OSError):
            torch.ops.load_library(str(prebuilt))
            return
    _load_compiled()


def _is_official_release() -> bool:
    """Whether this PyTorch is a release from PyPI, download.pytorch.org or conda-forge."""
    if re.fullmatch(r"\d+\.\d+\.\d+", torch.__version__):
        # Linux distributions use plain version numbers too, but not conda-forge's build folder.
        return "/feedstock_root/" in torch.__config__._cxx_flags()
    return bool(re.fullmatch(r"\d+\.\d+\.\d+\+(cpu|xpu|cu\d+|rocm[\d.]+)", torch.__version__))


def _load_compiled() -> None:
    name = f"libmuster_torch_{_cache_key()}.so"
    folders = _cache_folders()
    for folder in folders:
        with contextlib.suppress(OSError):
            _check_cache_folder(folder)
            if _is_published(folder / name):
                _load_cached(folder / name)
                return
    with _lock_in_first_usable(folders, f"{name}.lock") as folder:
        if not _is_published(folder / name):
            _compile_and_load(folder / name)
            return
    _load_cached(folder / name)


def _cache_key() -> str:
    """Returns a hash of all that an adapter depends on, valid across hosts that share a home.

    The compiler is left out, so that a host with no compiler can use what another host compiled.
    """
    facts = [
        torch.__version__,
        torch.version.git_version,
        torch.__config__._cxx_flags(),
        (_TORCH / "lib/libtorch_cpu.so").stat().st_size,
        platform.machine(),
        os.confstr("CS_GNU_LIBC_VERSION"),
        sorted(set(re.findall(rb"libstdc\+\+\.so[.\d]*", Path("/proc/self/maps").read_bytes()))),
        _FLAGS,
        [(path.name, path.read_bytes()) for path in sorted(_SOURCES.rglob("*.[ch]*"))],
        (_PACKAGE / "include/muster/muster.h").read_bytes(),
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _cache_folders() -> list[Path]:
    """The user's cache, and a folder for jobs whose home is missing or read-only."""
    cache = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(cache):
        cache = os.path.expanduser("~/.cache")
    folders = [Path(cache, "muster", "adapters")] if os.path.isabs(cache) else []
    # gettempdir raises if no temporary folder is writable.
    with contextlib.suppress(FileNotFoundError):
        folders.append(Path(tempfile.gettempdir(), f"muster-adapters-{os.geteuid()}"))
    return folders


def _check_cache_folder(folder: Path) -> None:
    """Raises OSError unless it is safe and possible to run code from the folder."""
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise PermissionError("it is not a folder that this user owns")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("other users can write to it")
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise PermissionError("its file system is mounted with noexec")


def _is_published(adapter: Path) -> bool:
    # Unlike a look-up by name, a listing makes NFS notice a file that another host has just added.
    return adapter.name in os.listdir(adapter.parent)


@contextlib.contextmanager
def _lock_in_first_usable(folders: list[Path], name: str) -> Iterator[Path]:
    """Lets one process compile at a time. The kernel releases the lock if its holder is killed."""
    problems = ""
    for folder in folders:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _check_cache_folder(folder)
            lock = (folder / name).open("a")
        except OSError as error:
            problems += f"\n  {folder}: {error.strerror or error}"
            continue
        with lock:
            # On a file system without locks, every rank compiles. That is slower, but correct.
            with contextlib.suppress(OSError):
                fcntl.lockf(lock, fcntl.LOCK_EX)
            yield folder
        return
    raise RuntimeError(
        f"{_must_compile()}, but has no folder to keep it in. "
        f"Set XDG_CACHE_HOME to a folder that only you can write to.{problems}"
    )


def _load_cached(adapter: Path) -> None:
    try:
        torch.ops.load_library(str(adapter))
    except OSError as error:
        raise RuntimeError(
            f"Muster cannot load its adapter for PyTorch: {error.__cause__ or error}. "
            f"Delete {adapter}, and Muster will compile it again."
        ) from error


def _compile_and_load(adapter: Path) -> None:
    """Other processes see the file only when it is complete and has been loaded here."""
    compiler = _find_compiler()
    draft = adapter.with_suffix(f".{uuid.uuid4().hex}.part")
    arguments = [
        *_FLAGS,
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-iquote{_SOURCES}",
        f"-iquote{_PACKAGE / 'include'}",
        *(f"-isystem{folder}" for folder in _include_folders()),
        *("-xc++", "-", "-o", str(draft)),
        *(f"-L{_LIBRARIES}", "-lmuster", f"-L{_TORCH / 'lib'}", "-ltorch_cpu", "-lc10"),
    ]
    # As one translation unit, the sources read PyTorch's headers only once.
    sources = sorted(_SOURCES.rglob("*.cc"))
    unit = "".join(f'#include "{source.relative_to(_SOURCES)}"\n' for source in sources)
    print(
        f"muster: compiling the adapter for PyTorch {torch.__version__} into {adapter.parent}; "
        "this happens once and takes about a minute",
        file=sys.stderr,
        flush=True,
    )
    try:
        if failure := _run(compiler, arguments, unit):
            raise RuntimeError(
                f"{_must_compile()}, but the compilation failed. If this PyTorch is newer than "
                "Muster, upgrade Muster. Otherwise, set CXX to another compiler, such as GCC 11 "
                f"or later.\n{failure}"
            )
        try:
            torch.ops.load_library(str(draft))
        except OSError as error:
            raise RuntimeError(
                f"Muster compiled its adapter for PyTorch {torch.__version__} with "
                f"`{shlex.join(compiler)}`, but cannot load it: {error.__cause__ or error}. "
                "Set CXX to a compiler that is no newer than the libstdc++ that this Python uses."
            ) from error
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if not _is_published(adapter):
            draft.rename(adapter)
    finally:
        draft.unlink(missing_ok=True)


def _find_compiler() -> list[str]:
    if compiler := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(compiler[0]):
            raise RuntimeError(
                f"{_must_compile()}, but CXX names `{compiler[0]}`, which was not found. "
                + _INSTALL_COMPILER
            )
    elif found := next(filter(shutil.which, ["c++", "g++", "clang++"]), None):
        compiler = [found]
    else:
        raise RuntimeError(f"{_must_compile()}, but found no C++ compiler. {_INSTALL_COMPILER}")
    if failure := _run(compiler, ["-std=c++20", "-fsyntax-only", "-xc++", "-"], _COMPILER_CHECK):
        raise RuntimeError(
            f"{_must_compile()}, but `{shlex.join(compiler)}` is too old or cannot compile C++20. "
            f"{_INSTALL_COMPILER}\n{failure}"
        )
    return compiler


def _include_folders() -> list[Path]:
    # conda-forge links to libraries in $PREFIX/lib, and keeps their headers in $PREFIX/include.
    prefix = (_TORCH / "lib/libc10.so").resolve().parents[1]
    roots = list(dict.fromkeys([_TORCH / "include", prefix / "include"]))
    header = "torch/csrc/distributed/c10d/Backend.hpp"
    if not any((root / header).exists() for root in roots):
        raise RuntimeError(
            f"{_must_compile()}, but PyTorch's C++ headers are missing: there is no {header} in "
            f"{' or '.join(map(str, roots))}. Install the development package of this PyTorch "
            "(such as `libtorch-dev`), or PyTorch from PyPI or conda-forge."
        )
    folders = [folder for root in roots for folder in (root, root / "torch/csrc/api/include")]
    # The compiler searches /usr/include anyway, and libstdc++ breaks if it is searched earlier.
    return [folder for folder in folders if folder != Path("/usr/include")]


def _run(compiler: list[str], arguments: list[str], source: str) -> str | None:
    """Compiles the source. If that fails, returns the command and the start of its output."""
    command = [*compiler, *arguments]
    result = subprocess.run(
        command,
        input=source,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode == 0:
        return None
    output = "\n".join(result.stdout.splitlines()[:40])
    return f"`{shlex.join(command)}` exited with status {result.returncode}:\n{output}"


def _must_compile() -> str:
    return f"Muster must compile its adapter for PyTorch {torch.__version__}"
