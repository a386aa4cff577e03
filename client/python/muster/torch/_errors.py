"""Muster's errors as torch's own types. Each keeps its `at_fault`."""

from typing import Any

import torch.distributed as dist

from muster._errors import Code, Error


def _make(kind: Any, message: str, at_fault: list[int]) -> Exception:
    error: Any = kind(message)
    error.at_fault = at_fault
    return error  # type: ignore[no-any-return]


def backend_error(message: str, at_fault: list[int]) -> Exception:
    return _make(dist.DistBackendError, message, at_fault)


def setup_error(error: Error) -> Exception:
    # Programs look for these words in Gloo's errors.
    timed_out = "Timed out waiting: " if error.code == Code.DEADLINE_EXCEEDED else ""
    return backend_error(f"[muster] {timed_out}{error}", error.at_fault)


def store_error(error: Error) -> Exception:
    kinds = {Code.UNAVAILABLE: dist.DistNetworkError, Code.NOT_FOUND: dist.QueueEmptyError}
    timed_out = "wait timeout: " if error.code == Code.DEADLINE_EXCEEDED else ""
    kind = kinds.get(error.code, dist.DistStoreError)
    return _make(kind, f"[muster] {timed_out}{error}", error.at_fault)
