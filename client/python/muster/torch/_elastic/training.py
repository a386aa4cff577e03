"""The loop of elastic training."""

import contextlib
import functools
import logging
import types
from collections.abc import Callable, Iterator, Sequence
from operator import index
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from muster import Code, Error
from muster._library import Seconds, lib
from muster.torch._elastic import replicas
from muster.torch._elastic.exchanges import (
    BackendExchange,
    BackendFactory,
    Exchange,
    MusterExchange,
    find_factory,
)
from muster.torch._elastic.gradients import GradientAverager
from muster.torch._elastic.local_steps import OuterStep
from muster.torch._elastic.membership import Membership, Seat
from muster.torch._elastic.retries import ENDS_THE_JOB, LossCount, Retries
from muster.torch._elastic.state import TrainingState
from muster.torch._elastic.tensors import is_sharded, is_split, local
from muster.torch._elastic.transfer import StateTransfer
from muster.torch._watch import stop_watching

_log = logging.getLogger("muster")
_JOIN_OPTIONS = (
    "last_call",
    "job",
    "worker",
    "token",
    "join_timeout",
    "check_finite",
    "verify_results",
)


def _at_least(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and index(number) < least:
            raise ValueError(f"{name} is {number}; it must be at least {least}")


class Elastic:
    """Data-parallel training that goes on while ranks die and join. docs/elastic.md is its manual.

        job = muster.torch.Elastic(net, optimizer, state=[scheduler], min_size=2, max_size=8)
        for step in job.steps(1000):
            optimizer.zero_grad()
            loss(job.model(load(step)[job.rank :: job.size])).backward()
            optimizer.step()
            scheduler.step()

    A step counts on all ranks or on none. optimizer.step() decides that. If the step does not
    count, the optimizer does not step, the model's buffers and the objects in `state` are put back,
    and steps() yields the same number again.

    Args:
        model: The model itself, not wrapped in DDP. It may be sharded with FSDP2.
        optimizer: An optimizer, or a list of them.
        state: The other objects that a step changes, such as a scheduler.
        min_size, max_size: The limits on the number of replicas.
        load_checkpoint: Called on every rank when all ranks that had the state are gone. It loads
            the model, the optimizer and `state`, and returns the number of the next step.
        first_step: The step at which a new run starts.
        backend: "gloo" or "nccl", to send the gradients through that backend instead of Muster.
        replica: The process group that holds one copy of a sharded model. The default is the world.
        sync_every: The ranks train alone, and average their weights after this many steps.
        outer_optimizer: With `sync_every`, an optimizer over the model's parameters that applies
            the averaged change of the weights.
        check_every: The ranks compare their weights after this many steps. None turns that off.
        max_tries: The job ends when one step has failed this many times.
        timeout: How many seconds the ranks wait for one of them before they go on without it.
        join_options: Further options of muster.join().
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: Any,
        *,
        state: Sequence[Any] = (),
        min_size: int = 1,
        max_size: int | None = None,
        load_checkpoint: Callable[[], int] | None = None,
        first_step: int = 0,
        backend: str | BackendFactory | None = None,
        replica: Any = None,
        sync_every: int | None = None,
        outer_optimizer: Any = None,
        check_every: int | None = 100,
        max_tries: int = 10,
        broadcast_buffers: bool = True,
        bucket_cap_mb: float = 25,
        name: str = "train",
        timeout: Seconds = 60,
        **join_options: Any,
    ) -> None:
        _at_least(1, sync_every=sync_every, check_every=check_every, max_tries=max_tries)
        _at_least(0, first_step=first_step)
        if unknown := [option for option in join_options if option not in _JOIN_OPTIONS]:
            raise TypeError(f"Elastic() got an unexpected keyword argument {unknown[0]!r}")
        if isinstance(model, torch.nn.parallel.DistributedDataParallel):
            raise TypeError(
                "Elastic averages the gradients itself, so pass it the model without DDP"
            )
        if outer_optimizer is not None and sync_every is None:
            raise ValueError("outer_optimizer needs sync_every")
        if not isinstance(state, list | tuple):
            raise TypeError(f"state must be a list of objects, not a {type(state).__name__}")
        optimizers = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer]
        outer = [] if outer_optimizer is None else [outer_optimizer]
        self._state = TrainingState(model, optimizers + outer, state)
        parameters = self._state.parameters
        _check_optimizers(optimizers, outer, parameters)
        self._device = local(parameters[0]).device
        self._make_backend = None if backend in (None, "muster") else find_factory(backend)
        if self._make_backend is None and not all(local(each).is_cpu for each in parameters):
            raise ValueError(
                f'the model is on {self._device}, so it needs a backend such as "nccl"'
            )
        if replica is None and any(map(is_sharded, parameters)):
            replica = dist.group.WORLD

        # A watched world has fixed ranks, so watching would take a lost replica for a failed job.
        stop_watching()
        self.model = model
        # The next step to run, or the one that is running.
        self.step = first_step
        # Whether the running or the last step is known to count.
        self.committed = False
        options = {"min_size": min_size, "max_size": max_size, "timeout": timeout, **join_options}
        self._membership = Membership(name, options, replica, self._device)
        self._averager = GradientAverager(
            self._state.named_parameters, self._membership, max(1, int(bucket_cap_mb * 2**20))
        )
        self._transfer = StateTransfer(parameters, self._device)
        self._retries = Retries(max_tries)
        self._load_checkpoint, self._check_every = load_checkpoint, check_every
        self._broadcasts_buffers = broadcast_buffers
        self._sync_every = sync_every or 1
        self._outer_step = (
            None if sync_every is None else OuterStep(parameters, outer_optimizer, self._averager)
        )
        self._exchange: Exchange | None = None
        self._lacks_state = False
        # Set from getting the state of a running job until the script has reached that job's loop.
        self._is_catching_up = False
        self._losses: LossCount | None = None
        # Set while the script runs a step.
        self._is_in_step = False
        # Whether this step ends with a commit, and has tried it.
        self._ends_round = self._has_voted = False
        # The optimizers whose step() this step has called.
        self._stepped: set[Any] = set()
        if self._outer_step is None:
            self._averager.attach()
        for each in optimizers:
            self._guard(each, len(optimizers))

    def __enter__(self) -> "Elastic":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._close_exchange()
        self._membership.leave(error)

    def close(self) -> None:
        """Leaves the group, which tells the coordinator that the run has finished."""
        self.__exit__(None, None, None)

    @property
    def rank(self) -> int:
        """This replica's number, which can change from one step to the next."""
        return self._seat.rank

    @property
    def size(self) -> int:
        """The number of replicas."""
        return self._seat.size

    @property
    def generation(self) -> int:
        return self._seat.generation

    @property
    def _seat(self) -> Seat:
        if self._membership.seat is None:
            self._regroup(is_in_loop=False)
        assert self._membership.seat is not None
        return self._membership.seat

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in this block only accumulate. The next one averages the sum."""
        was_paused, self._averager.is_paused = self._averager.is_paused, True
        try:
            yield
        finally:
            self._averager.is_paused = was_paused

    def average(self, value: torch.Tensor | float) -> torch.Tensor:
        """Returns the mean over the replicas, such as that of a loss. All of them must call it.

        It returns this rank's own value if the generation has failed, or if this process has just
        joined and the others are already past this call.
        """
        own = torch.as_tensor(value).detach()
        mean = own.to("cpu", torch.float64, copy=True)
        if self._seat and self._membership.error is None and not self._is_catching_up:
            with self._membership.catching():
                self._membership.group.allreduce(mean, "avg", name="average").wait()
                return mean.to(own.device, own.dtype if own.is_floating_point() else None)
        return own

    # The loop.

    def steps(self, total: int) -> Iterator[int]:
        """Yields the numbers of the steps until `total` steps have counted since step 0.

        The first call joins the group, so a newcomer can load data and warm up before it. If the
        job finishes while this process still waits to join, the process exits with the status 0.
        """
        if self._is_in_step:
            raise RuntimeError("steps() was called inside a step")
        has_trained = False
        while self._prepare_round(total):
            has_trained = True
            first, end = (
                self.step,
                min(total, (self.step // self._sync_every + 1) * self._sync_every),
            )
            try:
                for self.step in range(first, end):
                    self._begin_step(ends_round=self.step == end - 1)
                    yield self.step
                    if self._ends_round and not self._has_voted:
                        self._vote()
            finally:
                # This also runs when the script leaves the loop.
                self._is_in_step, self._averager.exchange = False, None
                self.step = self.step + 1 if self.committed else first
                if self.committed:
                    self._state.carries_gradients = not self._stepped
                    self._state.discard_saved()
                else:
                    self._state.restore()
        if has_trained and not self._is_catching_up:
            self._check_last_weights()

    def _prepare_round(self, total: int) -> bool:
        """Returns False if no step before `total` is left."""
        membership = self._membership
        while self._seat:
            # A script with one loop for each epoch runs its code between the loops again when it
            # joins or resumes. The state already includes those changes, so they are undone here.
            self._state.restore()
            if self.step >= total:
                if self.step > total or self._is_catching_up:
                    self._state.save(with_weights=False)
                return False
            self._is_catching_up = False
            if membership.error is not None or membership.should_grow:
                self._regroup(is_in_loop=True)
                continue
            if self._check_every and self.step % self._check_every < self._sync_every:
                self._heal_diverged()
            if membership.error is None:
                break
        self._state.save(with_weights=self._outer_step is not None)
        if self._outer_step is not None:
            self._outer_step.begin_round()
        return True

    def _check_last_weights(self) -> None:
        """All steps have counted, so the loss of a rank no longer matters."""
        if self._check_every:
            self._heal_diverged()
        if (error := self._membership.error) and ENDS_THE_JOB in str(error):
            self._end_job("", error)

    def _begin_step(self, ends_round: bool) -> None:
        assert self._exchange is not None
        self._averager.begin_step(self._exchange)
        self._is_in_step, self._ends_round = True, ends_round
        self.committed = self._has_voted = False
        self._stepped.clear()

    def _guard(self, optimizer: Any, optimizer_count: int) -> None:
        """Makes optimizer.step() decide the step, and take effect only if the step counts."""
        unguarded = optimizer.step
        vote = torch.compiler.disable(self._vote)

        @functools.wraps(unguarded)
        def step(_optimizer: Any, closure: Any = None, **named: Any) -> Any:
            if not self._is_in_step or self._outer_step is not None:
                loss = unguarded(*[closure] * (closure is not None), **named)
                self._stepped.add(optimizer)
                is_last = len(self._stepped) == optimizer_count
                if self._is_in_step and self._ends_round and is_last and not self._has_voted:
                    vote()
                return loss
            with torch.enable_grad():
                loss = closure() if closure is not None else None
            self._stepped.add(optimizer)
            if not self._has_voted:
                vote()
            # Otherwise a scheduler warns that it was called first.
            optimizer._opt_called = True
            if self.committed:
                unguarded(*[lambda: loss] * (closure is not None), **named)
            return loss

        optimizer.step = types.MethodType(step, optimizer)

    def _vote(self) -> None:
        if self._averager.has_local_gradients:
            raise RuntimeError(
                f"step {self.step} ends with gradients that were accumulated under no_sync(); "
                "the last backward pass of a step must be outside it"
            )
        self._has_voted = self._averager.is_closed = True
        if self._averager.is_in_backward:
            self._membership.error = self._membership.error or Error(
                "a backward pass did not finish", Code.ABORTED
            )
        if self._outer_step is None:
            self._commit()
        else:
            self._outer_step.end_round(self._commit)

    def _commit(self) -> bool:
        membership = self._membership
        assert self._exchange is not None
        if self._broadcasts_buffers and membership.error is None:
            with membership.catching():
                replicas.broadcast_buffers(self._exchange, self._state.buffers())
        stepping = "with" if self._stepped or self._outer_step else "without"
        self.committed = membership.commit(self.step, f"end of a step {stepping} optimizer.step()")
        if self.committed:
            self._retries.history.clear()
            with contextlib.suppress(Error):
                if self._losses is not None and self._losses.forget_after(self.step):
                    self._losses = None
        else:
            self._exchange.close()
        return self.committed

    # Generations.

    def _regroup(self, is_in_loop: bool) -> None:
        """Forms generations until one has given the state to all its ranks."""
        membership = self._membership
        while True:
            failure = membership.error
            if failure and (why := self._retries.why_give_up(self.step, failure)) is not None:
                self._end_job(why, failure)
            is_first = membership.seat is None
            self._close_exchange()
            try:
                seat = membership.form(self._lacks_state)
            except Error as error:
                if error.code != Code.OUT_OF_RANGE:
                    raise
                # The rest of the script would save or report weights that were never trained.
                _log.warning("muster: %s, so this process exits", error)
                raise SystemExit(0) from None
            if failure and seat.rank == membership.shard == 0:
                _log.warning(
                    "muster: step %d is tried again in generation %d, with the size %d. "
                    "The last generation ended because %s",
                    *(self.step, seat.generation, seat.size, failure),
                )
            if len(seat.new_ranks) == seat.size:
                self._start_without_state(seat, is_first)
            source = replicas.choose_source(membership, seat, self.step)
            receivers = [rank for rank in seat.new_ranks if rank != source]
            self._lacks_state = seat.rank in receivers
            if membership.error is None:
                with membership.catching():
                    self._open_exchange()
                    self._is_catching_up = self._share_state(source, receivers, is_in_loop)
            membership.settle()
            if membership.error is None:
                self._lacks_state = False
                if self._is_catching_up:
                    self._state.save(with_weights=False)
                return

    def _start_without_state(self, seat: Seat, is_first: bool) -> None:
        membership = self._membership
        if seat.state_lost and self._load_checkpoint is None:
            cause = (
                f"all ranks that had the state of step {seat.committed_step} are gone; pass "
                f"load_checkpoint to Elastic, or run `muster job delete {seat.job}` to start again"
            )
            self._end_job(cause, None)
        if is_first and seat.generation > 1 and seat.rank == membership.shard == 0:
            with membership.catching():
                self._losses = LossCount(
                    membership.open_store(), membership.name, seat.committed_step
                )
                if why := self._losses.why_give_up():
                    membership.mark_restored()
                    raise Error(f"{ENDS_THE_JOB}, because {why}", Code.ABORTED)
        if seat.state_lost and self._load_checkpoint is not None:
            step = self._load_checkpoint()
            if not isinstance(step, int) or step < 0:
                raise TypeError(
                    f"load_checkpoint returned {step!r}; it must return the number of the next step"
                )
            self.step, self._state.carries_gradients = step, False
            membership.mark_restored()
        if (
            self.step > 0
            and any(map(is_split, self._state.parameters))
            and membership.is_same_in_replica(self._state.digest())
        ):
            cause = (
                "all processes of this replica have loaded the same shard of the model; each must "
                "save its own checkpoint file, or use torch.distributed.checkpoint"
            )
            self._end_job(cause, None)
        if not self._state.carries_gradients:
            # The script may have warmed up.
            self.model.zero_grad()

    def _open_exchange(self) -> None:
        if self._make_backend is None:
            self._exchange = MusterExchange(self._membership.group)
        else:
            exchange = self._exchange = BackendExchange(
                self._membership, self._make_backend, self._device
            )
            exchange.connect()

    def _close_exchange(self) -> None:
        if self._exchange is not None and not self._exchange.close():
            self._averager.drop_buckets()
        self._exchange = None

    def _share_state(self, source: int, receivers: Sequence[int], is_in_loop: bool = False) -> bool:
        """Returns True if this rank has got the state from a source that `is_in_loop`."""
        received = replicas.share_state(
            self._membership,
            self._transfer,
            source,
            receivers,
            lambda: (self.step, self._retries.history, self._state.read(), is_in_loop),
        )
        if received is None:
            return False
        self.step, self._retries.history, state, source_is_in_loop = received
        try:
            self._state.write(state)
        except (RuntimeError, ValueError, IndexError) as error:
            raise ValueError(
                f"this process cannot take the job's state, because its model, optimizers or "
                f"`state` differ from those of rank {source}: {error}"
            ) from error
        return bool(source_is_in_loop)

    def _heal_diverged(self) -> None:
        membership = self._membership
        if self.size > 1 and membership.error is None:
            with membership.catching():
                self._share_state(
                    *replicas.find_diverged(membership, self.step, self._state.digest())
                )
            membership.settle()

    def _end_job(self, why: str, failure: Error | None) -> NoReturn:
        parts = [f"{ENDS_THE_JOB}, because {why}" if why else "", str(failure or "")]
        verdict = ": ".join(filter(None, parts))
        lib.forbid_restart()
        self._membership.abort(verdict)
        self._close_exchange()
        if failure is None:
            raise Error(verdict, Code.FAILED_PRECONDITION)
        raise Error(verdict, failure.code, failure.at_fault)


def _check_optimizers(
    inner: Sequence[Any], outer: Sequence[Any], parameters: Sequence[Any]
) -> None:
    if not parameters or not inner:
        raise ValueError("Elastic needs a model with parameters, and an optimizer")
    known = set(map(id, parameters))
    for optimizer in (*inner, *outer):
        if isinstance(optimizer, torch.optim.LBFGS):
            raise TypeError(
                "LBFGS changes the weights between its backward passes, "
                "so its steps cannot be undone"
            )
        if any(
            id(each) not in known for group in optimizer.param_groups for each in group["params"]
        ):
            raise ValueError(
                "an optimizer has a parameter that is not the model's, so nothing would average "
                "it; put all parameters into one module, and make the optimizer after sharding it"
            )
