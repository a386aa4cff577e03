"""Muster's errors as torch's own types. Each keeps its `at_fault`."""

from typing import Any

import torch.distributed as dist

from muster._errors import Code, Error


def _convert(kind: Any, error: Error, message: str) -> Exception:
    converted: Any = kind(message)
    converted.at_fault = error.at_fault
    return converted  # type: ignore[no-any-return]


def backend_error(error: Error, preface: str = "") -> Exception:
    # Programs look for these words in Gloo's errors.
    timed_out = "Timed out waiting: " if error.code == Code.DEADLINE_EXCEEDED else ""
    return _convert(dist.DistBackendError, error, f"[muster] {preface}{timed_out}{error}")


def store_error(error: Error) -> Exception:
    kinds = {Code.UNAVAILABLE: dist.DistNetworkError, Code.NOT_FOUND: dist.QueueEmptyError}
    timed_out = "wait timeout: " if error.code == Code.DEADLINE_EXCEEDED else ""
    return _convert(
        kinds.get(error.code, dist.DistStoreError), error, f"[muster] {timed_out}{error}"
    )
