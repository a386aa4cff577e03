"""The entry points by which PyTorch finds Muster. `import torch` loads this, so it stays light."""

from collections.abc import Callable
from typing import Any


def register_url_scheme() -> None:
    import torch.distributed

    def handler(url: str, **options: Any) -> Any:
        from muster.torch._store import rendezvous

        return rendezvous(url, **options)

    if torch.distributed.is_available():
        torch.distributed.register_rendezvous_handler("muster", handler)


def register_backend() -> None:
    import torch.distributed

    from muster.torch._creation import create

    torch.distributed.Backend.register_backend("muster", create, extended_api=True, devices=["cpu"])


def torchrun_handler() -> Callable[[Any], Any]:
    def create(parameters: Any) -> Any:
        from muster.torch._torchrun import Handler

        return Handler(parameters)

    return create
