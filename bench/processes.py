"""The servers and jobs of a benchmark."""

import contextlib
import os
import subprocess
import sys
import tempfile

ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("MUSTER_")}


def start(stack: contextlib.ExitStack, *command: str, **variables: str) -> subprocess.Popen[str]:
    # Standard error is shown only after a failure.
    errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=errors, text=True, env={**ENVIRONMENT, **variables}
    )

    def stop(kind: object, *_: object) -> None:
        process.terminate()
        process.communicate()
        if kind is not None:
            errors.seek(0)
            sys.stderr.write(errors.read())

    stack.push(stop)
    return process


def first_line(process: subprocess.Popen[str]) -> str:
    line: str = process.stdout.readline() if process.stdout else ""
    if not line:
        sys.exit(f"{process.args!r} printed nothing")
    return line
