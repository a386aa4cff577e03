"""How the adapter is found or compiled, and what Muster does to `import torch`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import muster
from ranks import PATIENCE, on_layout, run_ranks, with_torch

RELEASE = ".".join(torch.__version__.split(".")[:2])
NIGHTLY = f"{RELEASE}.0.dev20260101"
PREBUILT = Path(muster.__file__).parent / f"lib/libmuster_torch_{RELEASE}.so"

# A real compilation takes a minute, and run.sh does one for each version that needs it. This
# compiler counts its runs, and slowly writes the adapter that the other tests use.
COPYING_COMPILER = """#!/bin/sh
cat >/dev/null
while [ $# -gt 0 ] && [ "$1" != -o ]; do shift; done
[ $# -gt 0 ] || exit 0
echo compiled >>{log}
head -c 1000 {adapter} >"$2"
sleep 2
cp {adapter} "$2"
"""


def load_adapter(_rank):
    from muster.torch import _adapter

    _adapter.load()
    (path,) = torch.ops.loaded_libraries
    return path


def add_ones(_rank):
    dist.all_reduce(total := torch.ones(1))
    return total.item()


def python(*arguments, folder=None, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def use_empty_cache(monkeypatch, folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder / "cache/muster/adapters"


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    """Ask for it after `cluster`, which needs the PATH."""
    use_empty_cache(monkeypatch, tmp_path)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def nightly(monkeypatch):
    """Makes forked ranks see a version of PyTorch that has no prebuilt adapter."""
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(NIGHTLY))


@pytest.mark.skipif(not PREBUILT.exists(), reason=f"the wheel has no adapter for {RELEASE}")
def test_recent_release_uses_its_prebuilt_adapter(no_compiler):
    assert run_ranks(1, load_adapter) == [str(PREBUILT.resolve())]


def test_eight_ranks_that_start_together_compile_once(cluster, monkeypatch, request, tmp_path):
    # A process that compiles loads a temporary file, so only the next one knows the lasting path.
    run_ranks(1, load_adapter)
    (adapter,) = run_ranks(1, load_adapter)
    compiler, log = tmp_path / "compiler", tmp_path / "log"
    compiler.write_text(COPYING_COMPILER.format(adapter=adapter, log=log))
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    cache = use_empty_cache(monkeypatch, tmp_path)
    request.getfixturevalue("nightly")

    assert on_layout(cluster, "00001111", with_torch(add_ones)) == [8] * 8
    assert log.read_text() == "compiled\n"
    assert sorted(path.suffix for path in cache.iterdir()) == [".lock", ".so"]

    # A later job needs no compiler.
    compiler.unlink()
    assert run_ranks(1, load_adapter) == [str(path.resolve()) for path in cache.glob("*.so")]


def test_without_a_compiler_the_error_says_what_to_install(cluster, no_compiler, nightly):
    def body(rank):
        with pytest.raises(RuntimeError) as raised:
            with_torch(add_ones)(rank)
        return str(raised.value)

    (message,) = on_layout(cluster, "0", body)
    assert f"PyTorch {NIGHTLY}, but found no C++ compiler" in message
    assert "`apt install g++`" in message and "`dnf install gcc-c++`" in message


def test_store_needs_no_compiler(cluster, no_compiler, nightly):
    def body(rank):
        dist.init_process_group("gloo", f"muster://{cluster.address}/job")
        total = add_ones(rank)
        dist.barrier()
        return total, torch.ops.loaded_libraries

    assert on_layout(cluster, "00", body) == [(2, set())] * 2


def test_torchrun_rendezvous_needs_no_compiler(cluster, no_compiler):
    torchrun = f"import torch; torch.__version__ = {NIGHTLY!r}; import torch.distributed.run as run"
    result = python(
        *("-c", f"{torchrun}; run.main(); print(torch.ops.loaded_libraries)"),
        *("--rdzv-backend=muster", f"--rdzv-endpoint={cluster.address}", "--rdzv-id=job"),
        *("--local-addr=127.0.0.1", "--no-python", "/usr/bin/printenv", "WORLD_SIZE"),
    )
    assert (result.returncode, result.stdout) == (0, "1\nset()\n"), result.stderr


def test_import_torch_loads_nothing_of_the_package():
    script = (
        "import sys, torch; print([name for name in sys.modules if 'muster' in name],"
        "'libmuster' in open('/proc/self/maps').read())"
    )
    result = python("-c", script, MUSTER_REPLACE_GLOO="1")
    assert result.stdout == "['_muster_plugins'] False\n", result.stderr


@pytest.mark.parametrize(
    "file", ["muster/__init__.py", "muster.py"], ids=["broken package", "user's own module"]
)
def test_import_torch_survives_another_muster(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("raise SystemExit('the other muster was imported')")
    script = "import torch; print(torch.ones(2).sum().item(), flush=True); import muster"
    result = python("-c", script, folder=tmp_path, MUSTER_REPLACE_GLOO="1")
    assert (result.stdout, result.stderr) == ("2.0\n", "the other muster was imported\n")


def test_import_torch_only_warns_if_muster_cannot_register():
    # This calls the entry point as `import torch` does, on a PyTorch that has lost a function.
    script = """
import torch.distributed
from importlib.metadata import entry_points
del torch.distributed.register_rendezvous_handler
entry_points(group="torch.backends")["muster"].load()()
"""
    result = python("-c", script, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert result.returncode == 0, result.stderr
    assert "Muster could not register with this PyTorch: AttributeError" in result.stderr
