"""Where a coordinator keeps its state when no flag says."""

import contextlib
import os
import subprocess

import pytest


@contextlib.contextmanager
def serving(command, variables):
    """Ends with SIGKILL. Yields a function that runs `muster store`."""
    arguments = ["muster", *command, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(arguments, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            store = ["muster", "store", "--job=j", "--coordinator"]
            store.append(server.stdout.readline().split()[-1])
            yield lambda *words: subprocess.check_output([*store, *words], text=True)
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("command", "variable", "folder"),
    [
        (["coordinator"], "XDG_STATE_HOME", "muster"),
        (["coordinator"], "HOME", ".local/state/muster"),
        (["up", "--socket", "socket"], "XDG_STATE_HOME", "muster"),
    ],
)
def test_key_survives_a_restart(tmp_path, monkeypatch, command, variable, folder):
    monkeypatch.chdir(tmp_path)
    variables = {**os.environ, "XDG_STATE_HOME": "", variable: str(tmp_path)}
    with serving(command, variables) as store:
        store("set", "key", "value")
    with serving(command, variables) as store:
        assert store("list") == "key\n"
    assert (tmp_path / folder / "muster.db").exists()
    assert (tmp_path / folder).stat().st_mode & 0o077 == 0


def test_in_memory_leaves_nothing_on_disk(tmp_path):
    variables = {**os.environ, "XDG_STATE_HOME": str(tmp_path)}
    with serving(["coordinator", "--in-memory"], variables) as store:
        store("set", "key", "value")
    assert not list(tmp_path.iterdir())


def test_second_coordinator_is_told_how_to_keep_out_of_the_first_ones_folder(tmp_path):
    variables = {**os.environ, "XDG_STATE_HOME": str(tmp_path)}
    with serving(["coordinator"], variables):
        command = ["muster", "coordinator", "--listen", "127.0.0.1:0"]
        second = subprocess.run(command, env=variables, capture_output=True, timeout=20)
    assert second.returncode == 1
    assert b"--data" in second.stderr and b"--in-memory" in second.stderr


def test_others_cannot_read_the_database_in_a_folder_that_is_open_to_them(tmp_path):
    tmp_path.chmod(0o755)
    with serving(["coordinator", "--data", tmp_path], os.environ) as store:
        store("set", "key", "value")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}
