"""Keeps PyTorch's Flight Recorder off Muster's groups, unless the user asks for it.

Recent versions attach it to every backend that does not record its own collectives. Muster's ledger
records them, and the Flight Recorder would take longer than a small collective itself.
"""

import os
from typing import Any

from torch.distributed import distributed_c10d


def _can_skip() -> bool:
    asked = os.environ.get("TORCH_FR_BUFFER_SIZE") or os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE")
    return not asked and hasattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS")


def skip_musters_backend() -> None:
    if _can_skip():
        distributed_c10d._FR_SELF_RECORDING_BACKENDS.add("muster")


def skip_group(group: Any) -> None:
    """Detaches the Flight Recorder from a group that got it because it is named "gloo"."""
    if _can_skip() and hasattr(distributed_c10d, "_remove_flight_recorder_hook"):
        distributed_c10d._remove_flight_recorder_hook(group)
