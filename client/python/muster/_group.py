import ctypes
from array import array
from collections.abc import Mapping, Sequence
from operator import index
from typing import Any

from muster import _exiting
from muster._blocking import interruptibly
from muster._completions import completions
from muster._errors import Error, check
from muster._finalizers import when_dropped
from muster._joining import JoinOptions
from muster._library import Seconds, encode, lib, nanoseconds
from muster._servers import identify_program
from muster._stacks import enable_stacks
from muster._submit import REDUCE_OPS, caller, pack
from muster._views import DTYPES, View, split_evenly, view_of
from muster._voting import CommitVote
from muster._work import Work

# An Array is any object that supports the buffer protocol or DLPack. Arrays is one Array or a list
# of them.
Array = Any
Arrays = Any


def _number(table: Mapping[str, int], what: str, name: str | None) -> int:
    if name is None:
        return 0
    if (number := table.get(str(name).lower())) is None:
        raise ValueError(f"{what} is {name!r}, but it must be one of {', '.join(table)}")
    return number


def _list(arrays: Arrays) -> list[Array]:
    return [] if arrays is None else list(arrays) if isinstance(arrays, list | tuple) else [arrays]


class Group:
    """A rank's handle to one generation of a group, on which it calls collectives. Thread-safe.

    All ranks must call the same collectives in the same order. Collectives are asynchronous: each
    returns a Work. A bad argument raises immediately and leaves the group usable. Any other failure
    ends the generation on every rank. For collectives that a callback starts, see
    Work.add_done_callback().

    Some calls take one array for each rank. Pass either a list of arrays, which may differ in size,
    or a single array, which is split into equal parts. If `out` is omitted, the work allocates
    outputs of the right size. `timeout` is in seconds and overrides the group's timeout. `name`
    must be the same on all ranks.
    """

    def __init__(self, handle: int) -> None:
        """Takes ownership of the handle. It runs on a thread that signals do not interrupt."""
        self._handle = handle
        self._owner = when_dropped(lib.group_free, handle)
        # The vote whose decision the program has not received yet.
        self._commit_vote: CommitVote | None = None
        self.rank: int = lib.group_rank(handle)
        self.size: int = lib.group_size(handle)
        self.generation: int = lib.group_generation(handle)
        self.name: str = lib.group_name(handle).decode()
        self.job: str = lib.group_job(handle).decode()
        ranks = ctypes.POINTER(ctypes.c_int32)()
        count = lib.group_new_ranks(handle, ctypes.byref(ranks))
        # The ranks that lack the previous generation's state. In the first generation, these are
        # all ranks. In an elastic group, they have the highest numbers.
        self.new_ranks: list[int] = ranks[:count]
        # The lowest rank that has the state, which is the rank to broadcast it from. It is 0 if no
        # rank has the state.
        self.state_rank: int = min(set(range(self.size)).difference(self.new_ranks), default=0)
        step = lib.group_committed_step(handle)
        # The last step that an earlier generation committed.
        self.committed_step: int | None = None if step < 0 else step
        # commit() sets these to the same values on all ranks: why the step was not committed, and
        # whether reform() would admit a newcomer.
        self.why_not: Error | None = None
        self.should_grow = False
        _exiting.groups.add(self)
        if self.committed_step is not None:
            _exiting.note_training(self)
        completions.start()

    def __repr__(self) -> str:
        return f"<muster.Group {self.name!r}, rank {self.rank} of {self.size}>"

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # Merely leaving would tell the coordinator that the run has finished.
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            self.abort(f"{type(error).__name__}: {error}".replace("\0", " "))
        self.leave()

    @property
    def timeout(self) -> float:
        """How long a work may take, in seconds. Setting it changes it on all ranks."""
        return float(lib.group_timeout(self._handle) / 1e9)

    @timeout.setter
    def timeout(self, timeout: Seconds) -> None:
        check(lib.group_set_timeout(self._handle, nanoseconds(timeout)))

    @property
    def state_lost(self) -> bool:
        """Whether a step was committed earlier, but no rank of this generation has the state.

        Collectives, commit(), subgroup() and reform() then fail until mark_restored() is called.
        """
        return bool(lib.group_state_lost(self._handle))

    def mark_restored(self) -> None:
        """Declares that this rank has loaded a checkpoint to replace the lost state."""
        lib.group_mark_restored(self._handle)

    def subgroup(
        self,
        ranks: Sequence[int],
        name: str | None = None,
        *,
        timeout: Seconds | None = None,
        join_timeout: Seconds | None = None,
    ) -> "Group":
        """Forms a subgroup of the given ranks, in the given order.

        Only those ranks call this method. The subgroup ends when this group ends.
        """
        members = array("q", ranks)
        return JoinOptions(name, timeout=timeout, join_timeout=join_timeout).join(
            lambda *rest: lib.subgroup(self._handle, *members.buffer_info(), *rest), Group
        )

    def reform(self, *, lacks_state: bool = False, join_timeout: Seconds | None = None) -> "Group":
        """Leaves this generation, whether or not it has failed, and returns the next one.

        In an elastic group, the next generation has the surviving ranks in their old order,
        followed by newcomers, and dead ranks are not waited for. In a group of fixed size, each
        rank keeps its number, and a dead rank must be replaced. A new rank that has not received
        the state yet must pass `lacks_state=True`.
        """
        # If commit() was interrupted, the others may have taken a step that this rank has not.
        lacks_state = lacks_state or (
            self._commit_vote is not None and self._commit_vote.may_have_counted
        )
        # The next generation replaces this one in that set.
        _exiting.training.discard(self)
        return JoinOptions(join_timeout=join_timeout, lacks_state=lacks_state).join(
            lambda *rest: lib.reform(self._handle, *rest), Group
        )

    def commit(self, step: int, success: bool = True) -> bool:
        """Votes on a step, and returns True if all ranks voted success. All get the same answer.

        The call first waits for the step's pending collectives. If one has failed, this rank votes
        no. The call sets `why_not` and `should_grow`. Step numbers must not decrease, but a step
        that was not committed can be tried again.

        After an Error, or an exception such as Ctrl-C, the answer is unknown. Either call commit()
        again with the same step, or call reform(), which then treats this rank as new.
        """
        if not 0 <= index(step) < 2**63:
            raise ValueError(f"step is {step}; it must be from 0 to 2^63 - 1")
        _exiting.note_training(self)
        commit_vote = self._commit_vote = self._commit_vote or CommitVote(int(step), bool(success))
        commit_vote.check_step(step)
        try:
            self.why_not, self.should_grow = interruptibly(
                lambda _: commit_vote.decide(self._handle), cancellable=False
            )
            self._commit_vote = None
            return self.why_not is None
        except BaseException:
            self._commit_vote = None if commit_vote.failed else commit_vote
            raise

    def waiting(self) -> int:
        """Returns how many newcomers are waiting to join. Ranks may get different answers."""
        count = ctypes.c_int64()
        interruptibly(
            lambda _: check(lib.group_waiting(self._handle, ctypes.byref(count))), cancellable=False
        )
        return count.value

    def abort(self, reason: str = "") -> None:
        """Ends the generation on every rank, and reports this rank as at fault."""
        lib.group_abort(self._handle, encode(reason))

    def leave(self) -> None:
        """Leaves the group.

        If works are pending, the generation ends. Otherwise, only later works fail.
        """
        lib.group_leave(self._handle)
        _exiting.training.discard(self)

    def allreduce(
        self,
        array: Arrays,
        op: str = "sum",
        *,
        factor: float = 1,
        wire_dtype: str | None = None,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Reduces the arrays of all ranks in place. Each array of a list is reduced separately."""
        operator = "allreduce_coalesced" if isinstance(array, list | tuple) else "allreduce"
        # Packing an argument is a noticeable part of a small call, and 1 is the default.
        arguments = None if factor == 1 else {"factor": factor}
        return self._in_place(operator, array, True, arguments, str(op), wire_dtype, timeout, name)

    def reduce(
        self,
        array: Array,
        root: int = 0,
        op: str = "sum",
        *,
        factor: float = 1,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Like allreduce(), but writes the result only into the root's array."""
        arguments = {"factor": factor, "root_rank": root}
        return self._in_place(
            "reduce", [array], self.rank == root, arguments, str(op), None, timeout, name
        )

    def broadcast(
        self,
        array: Arrays,
        root: int = 0,
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Copies the root's array, or each array of a list, into the other ranks' arrays."""
        operator = "broadcast_coalesced" if isinstance(array, list | tuple) else "broadcast"
        return self._in_place(
            operator, array, self.rank != root, {"root_rank": root}, None, None, timeout, name
        )

    def reduce_scatter(
        self,
        arrays: Arrays,
        out: Arrays = None,
        op: str = "sum",
        *,
        factor: float = 1,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Reduces array r of all ranks into the output of rank r."""
        return self._move(
            "reduce_scatter",
            self._parts(arrays),
            self._whole(out, True),
            out,
            {"factor": factor},
            timeout,
            name,
            str(op),
        )

    def allgather(
        self,
        array: Arrays,
        out: Arrays = None,
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Writes the array of rank r into output r on every rank.

        Given a list of arrays, it gathers each of them in turn.
        """
        return self._move(
            "allgather", self._whole(array), self._parts(out, True), out, None, timeout, name
        )

    def gather(
        self,
        array: Array,
        out: Arrays = None,
        root: int = 0,
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Writes the array of rank r into the root's output r."""
        out = out if self.rank == root else None
        return self._move(
            "gather",
            self._whole([array]),
            self._parts(out, True),
            out,
            {"root_rank": root},
            timeout,
            name,
        )

    def scatter(
        self,
        arrays: Arrays = None,
        out: Array = None,
        root: int = 0,
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Writes the root's array r into the output of rank r."""
        inputs = self._parts(arrays if self.rank == root else None)
        return self._move(
            "scatter", inputs, self._whole(out, True), out, {"root_rank": root}, timeout, name
        )

    def alltoall(
        self,
        arrays: Arrays,
        out: Arrays = None,
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Writes array j of rank i into output i of rank j."""
        return self._move(
            "alltoall", self._parts(arrays), self._parts(out, True), out, None, timeout, name
        )

    def sparse_allreduce(
        self,
        indices: Array,
        values: Array,
        shape: Sequence[int],
        op: str = "sum",
        *,
        timeout: Seconds | None = None,
        name: str | None = None,
    ) -> Work:
        """Sums or averages tensors in coordinate form. The result is the indices and the values."""
        inputs = self._whole([indices, values, array("q", shape)])
        return self._move("sparse_allreduce", inputs, [], None, None, timeout, name, str(op))

    def barrier(self, *, timeout: Seconds | None = None, name: str | None = None) -> Work:
        return self._move("barrier", [], [], [], None, timeout, name)

    def send(
        self, array: Array, destination: int, tag: int = 0, *, timeout: Seconds | None = None
    ) -> Work:
        """Sends an array. The work completes when a recv() with the same tag has the data."""
        arguments = {"destination_rank": destination, "tag": tag}
        return self._move("send", self._whole([array]), [], [], arguments, timeout, None)

    def recv(
        self,
        out: Array = None,
        source: int | None = None,
        tag: int = 0,
        *,
        timeout: Seconds | None = None,
    ) -> Work:
        """Receives an array from `source`, or from any rank if `source` is None.

        The work's `source_rank` identifies the sender.
        """
        arguments = {"source_rank": -1 if source is None else source, "tag": tag}
        return self._move("recv", [], self._whole(out, True), out, arguments, timeout, None)

    def call(
        self,
        operator: str,
        *arrays: Array,
        op: str | None = None,
        timeout: Seconds | None = None,
        name: str | None = None,
        **arguments: float,
    ) -> Work:
        """Calls an operator that allocates its outputs: `call("topk", scores, k=10)`."""
        if operator in ("allreduce", "reduce", "broadcast") or operator.endswith("_coalesced"):
            raise ValueError(
                f"{operator} works in place, so call() cannot run it; use its own method"
            )
        return self._move(operator, self._whole(arrays), [], None, arguments, timeout, name, op)

    def _whole(self, arrays: Arrays, written: bool = False) -> list[View]:
        return [view_of(each, written=written) for each in _list(arrays)]

    def _parts(self, arrays: Arrays, written: bool = False) -> list[View]:
        views = self._whole(arrays, written)
        return split_evenly(views[0], self.size) if len(views) == 1 else views

    def _in_place(
        self,
        operator: str,
        arrays: Arrays,
        written: bool,
        arguments: Mapping[str, float] | None,
        op: str | None,
        wire_dtype: str | None,
        timeout: Seconds | None,
        name: str | None,
    ) -> Work:
        return self._submit(
            operator,
            self._whole(arrays, written),
            (),
            arguments,
            _number(REDUCE_OPS, "op", op),
            _number(DTYPES, "wire_dtype", wire_dtype),
            nanoseconds(timeout),
            name,
            _list(arrays) if written else (),
        )

    def _move(
        self,
        operator: str,
        inputs: list[View],
        outputs: list[View],
        out: Arrays,
        arguments: Mapping[str, float] | None,
        timeout: Seconds | None,
        name: str | None,
        op: str | None = None,
    ) -> Work:
        written = _list(out) if outputs else None
        return self._submit(
            operator,
            inputs,
            outputs,
            arguments,
            _number(REDUCE_OPS, "op", op),
            0,
            nanoseconds(timeout),
            name,
            written,
        )

    def _submit(
        self,
        operator: str,
        inputs: Sequence[View],
        outputs: Sequence[View],
        arguments: Mapping[str, float] | None,
        reduce_op: int,
        wire_dtype: int,
        timeout: int,
        name: str | None,
        written: Sequence[Any] | None,
    ) -> Work:
        call = pack(
            operator, inputs, outputs, arguments, reduce_op, wire_dtype, timeout, name, caller()
        )
        work = Work(self, operator, (inputs, outputs), written)
        check(lib.submit(self._handle, call.packed, ctypes.byref(work._handle)))
        return work


def join(
    name: str = "default",
    *,
    rank: int | None = None,
    size: int | None = None,
    min_size: int | None = None,
    max_size: int | None = None,
    last_call: Seconds | None = None,
    job: str | None = None,
    worker: str | None = None,
    token: str | None = None,
    timeout: Seconds | None = None,
    join_timeout: Seconds | None = None,
    check_finite: bool = False,
    verify_results: bool = False,
) -> Group:
    """Claims a rank in a group, and waits until all are claimed.

    Omitted arguments are read from RANK, WORLD_SIZE, MUSTER_JOB, MUSTER_WORKER and MUSTER_TOKEN,
    which `muster run` sets. `worker` is the path of a socket, or HOST:PORT. `timeout` limits each
    work, and defaults to 30 minutes. `join_timeout` limits this call, and defaults to 5 minutes.

    With `min_size` or `max_size` the group is elastic, and the coordinator assigns the rank. A
    first generation that has `min_size` ranks waits `last_call` for more, 2 seconds by default. A
    later caller waits until the group reforms and has room, or gets OUT_OF_RANGE if the group
    finishes first.

    With `check_finite`, a collective fails if a rank's input contains a NaN or an infinity. With
    `verify_results`, it fails if outputs that should be the same on all ranks are not.
    """
    options = JoinOptions(
        name,
        rank,
        size,
        job,
        worker,
        token,
        timeout,
        join_timeout,
        min_size,
        max_size,
        last_call,
        check_finite,
        verify_results,
    )
    identify_program()
    enable_stacks()
    # The program may have dropped an earlier group, which must then be left now.
    _exiting.release_dropped()
    return options.join(lib.join, Group)
