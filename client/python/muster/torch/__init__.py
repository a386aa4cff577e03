"""What PyTorch programs can import. The backend itself needs no import."""

from muster.torch._elastic.sampler import ElasticSampler
from muster.torch._elastic.training import Elastic
from muster.torch._hooks import allreduce_hook, shared_tensor
from muster.torch._store import Store
from muster.torch._watch import watch

__all__ = ["Elastic", "ElasticSampler", "Store", "allreduce_hook", "shared_tensor", "watch"]
