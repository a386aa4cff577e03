"""What PyTorch programs can import. The backend itself needs no import."""

from muster.torch._hooks import allreduce_hook, shared_tensor
from muster.torch._store import Store
from muster.torch._watch import watch

__all__ = ["Store", "allreduce_hook", "shared_tensor", "watch"]
