import contextlib
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import muster
from muster._blocking import interruptibly
from muster.torch._errors import backend_error
from muster.torch._hook_order import in_hook_that_may_chain

_finishing = threading.Lock()


def _memory(tensor: torch.Tensor) -> int:
    return id(tensor) if tensor.is_sparse else tensor.untyped_storage().data_ptr()


class Work(dist.Work):
    """A Muster work as torch's.

    `finish` runs once, after success and before anyone sees that, even through a later work, which
    has this one among its `earlier`.
    """

    def __init__(
        self,
        work: muster.Work,
        tensors: list[torch.Tensor],
        finish: Callable[[], None] | None = None,
        earlier: Sequence["Work"] = (),
    ) -> None:
        super().__init__()
        self._work = work
        self._tensors = tensors
        self._finish = finish
        self._earlier = earlier
        if finish is not None:
            self._inference = torch.is_inference_mode_enabled()
            work.add_done_callback(lambda _: self.settle())

    @property
    def unfinished(self) -> bool:
        return self._finish is not None and self._work.exception() is None

    def writes(self, tensors: Sequence[Any]) -> bool:
        return not set(map(_memory, self._tensors)).isdisjoint(map(_memory, tensors))

    def settle(self) -> None:
        """Waits, and leaves any error to the work's own caller."""
        with contextlib.suppress(dist.DistBackendError):
            self.wait()

    def wait(self, timeout: timedelta | None = None) -> bool:
        try:
            self._work.wait(timeout or None)
        except muster.Error as error:
            raise backend_error(error) from None
        if self._earlier:
            for work in self._earlier:
                work.settle()
            self._earlier = ()
        if self._finish is not None:
            # On another thread, so that no signal leaves the lock held or autograd switched off.
            interruptibly(lambda _: self._finish_once())
        return True

    def _finish_once(self) -> None:
        with _finishing, torch.inference_mode(self._inference), torch.no_grad():
            if self._finish is not None:
                self._finish()
                self._finish = None

    def is_completed(self) -> bool:
        return self._work.done() and (self._work.exception() is not None or self.wait())

    def is_success(self) -> bool:
        return self._work.exception() is None

    def exception(self) -> Exception | None:
        error = self._work.exception()
        return None if error is None else backend_error(error)

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._tensors

    def get_future(self) -> Any:
        ended: Any = torch.futures.Future()
        if in_hook_that_may_chain():
            self.settle()
        if self._work.done():
            ended.set_result(None)
        else:
            self._work.add_done_callback(lambda _: ended.set_result(None))
        # An exception that is set on a future crashes DDP, and one from a callback does not. This
        # comes last, because torch never frees the callback of a future that is never set.
        return ended.then(lambda _: self.result())

    def synchronize(self) -> None:
        pass

    def abort(self) -> None:
        self._work.abort()

    def _source_rank(self) -> int:
        if (rank := self._work.source_rank) is None:
            raise RuntimeError(f"{self._work!r} has no source rank")
        return rank

    source_rank = _source_rank

    def _get_sequence_number(self) -> int:
        return self._work.sequence_number + 1

    def _get_duration(self) -> float:
        self.wait()
        return 1000 * (self._work.duration or 0)
