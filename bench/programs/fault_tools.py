"""Asks Muster, or PyTorch's Flight Recorder, which ranks of a job are at fault."""

import atexit
import contextlib
import io
import json
import logging
import os
import re
import socket
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from fault_plan import SIZE, Case

JOB_FILE = "fault_job.py"
_FAILED = "The analyser failed"


@dataclass
class Answer:
    verdict: str
    # Muster has at most one finding. The Flight Recorder has one for each call that looks wrong.
    findings: list[list[int]] = field(default_factory=list)
    # The ranks whose planted line it shows.
    located: list[int] = field(default_factory=list)
    text: str = ""


def _mentions(text: str, line: int) -> bool:
    return re.search(rf"{JOB_FILE}:{line}\b", text) is not None


def _innermost_line(why: Any, rank: int) -> int | None:
    """The line of the job's own code at which the verdict shows the rank's main thread."""
    for stacks in why.get("stacks", ()):
        if rank in stacks["ranks"] and stacks["stack"].get("threads"):
            frames = stacks["stack"]["threads"][0]["frames"]
            own = next((frame for frame in frames if not frame.get("library")), None)
            return own["line"] if own and own["file"].endswith(JOB_FILE) else None
    return None


def ask_muster(muster: Path, coordinator: str, case: Case, lines: dict[int, int]) -> Answer:
    command = [str(muster), "why", case.name, "--coordinator", coordinator, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        return Answer("error", text=result.stderr)
    why = json.loads(result.stdout)
    text = "\n".join([why["summary"], *why.get("evidence", ())])
    at_fault = why.get("at_fault")
    located = [
        rank
        for rank, line in lines.items()
        if (
            _innermost_line(why, rank) == line
            if case.kind in ("absent", "start-up")
            else _mentions(text, line)
        )
    ]
    return Answer(why["verdict"], [at_fault] if at_fault else [], sorted(located), text)


def serve_dumps(rank: int, folder: Path) -> None:
    """Makes this rank dump its Flight Recorder on request, and when Python exits."""

    def dump() -> None:
        partial = folder / f"partial-{threading.get_native_id()}"
        partial.write_bytes(torch._C._distributed_c10d._dump_fr_trace(True, True, False))
        partial.rename(folder / "dumps" / f"rank_{rank}")

    def serve() -> None:
        while True:
            with listener.accept()[0]:
                dump()

    (folder / "dumps").mkdir(exist_ok=True)
    listener = socket.create_server(str(folder / f"dump{rank}"), family=socket.AF_UNIX)
    threading.Thread(target=serve, daemon=True).start()
    atexit.register(dump)


def _request_dumps(case: Case, folder: Path) -> None:
    # A real collector would need a timeout to learn that these ranks do not answer.
    silent = case.ranks if case.kind == "stopped" or case.way == "holds_gil" else ()
    with contextlib.ExitStack() as stack:
        asked = []
        for rank in set(range(SIZE)).difference(silent):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(5)
            if connection.connect_ex(str(folder / f"dump{rank}")) == 0:
                asked.append(connection)
        for connection in asked:
            with contextlib.suppress(OSError):
                connection.recv(1)


def _analyse(dumps: Path) -> str:
    """Returns what `torchfrtrace` prints."""
    from torch.distributed.flight_recorder import fr_trace
    from torch.distributed.flight_recorder.components.fr_logger import FlightRecorderLogger

    printed = io.StringIO()
    FlightRecorderLogger().logger.handlers = [logging.StreamHandler(printed)]
    try:
        fr_trace.main([os.fspath(dumps), "--prefix=rank_", "--allow-incomplete-ranks"])
    except Exception as error:
        printed.write(f"{_FAILED}: {error!r}")
    return printed.getvalue()


def ask_flight_recorder(folder: Path, case: Case, lines: dict[int, int]) -> Answer:
    _request_dumps(case, folder)
    text = _analyse(folder / "dumps")
    findings = []
    for report in re.split("Not all ranks joining|Collective sequence number|We cannot", text):
        # A rank without a dump counts as named, although the analyser says that it cannot decide.
        missing = re.findall(r"(?:missing ranks: |missed FR dumps from ranks \()\{(.*?)\}", report)
        named = {int(rank) for ranks in missing for rank in ranks.split(",")}
        differing = {int(rank) for rank in re.findall(r"Culprit rank (\d+)", report)}
        # It compares every rank with the first one. If all differ, a reader blames the first.
        named |= set(range(SIZE)) - differing if len(differing) == SIZE - 1 else differing
        if named:
            findings.append(sorted(named))
    if len(findings) > 1:
        findings.append(sorted({rank for finding in findings for rank in finding}))
    located = sorted(rank for rank, line in lines.items() if _mentions(text, line))
    verdict = "findings" if findings else "failed" if _FAILED in text else "nothing"
    return Answer(verdict, findings, located, text[:4000])
