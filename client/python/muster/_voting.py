"""A vote on a step, which outlasts an interrupted commit()."""

import ctypes
import threading

from muster._errors import Code, Error, take_error
from muster._library import lib

# Why the step does not count, if it does not, and whether the group should grow.
Decision = tuple[Error | None, bool]


class CommitVote:
    """One vote on a step. It cannot be withdrawn, because other ranks may have acted on it.

    If an exception interrupts the wait for the decision, the vote therefore continues. The next
    commit() of the same step returns that decision and does not vote again.
    """

    def __init__(self, step: int, success: bool) -> None:
        self._step = step
        self._success = success
        self._voting = threading.Lock()
        self._decision: Decision | None = None
        # True if the last attempt ended in an error. The C library then already records that the
        # decision is unknown.
        self.failed = False

    @property
    def may_have_counted(self) -> bool:
        return self._success and (self._decision is None or self._decision[0] is None)

    def check_step(self, step: int) -> None:
        if step != self._step:
            raise Error(
                f"commit({step}) was refused, because commit({self._step}) has not returned its "
                f"decision; call commit({self._step}) again to learn it, or reform()",
                Code.FAILED_PRECONDITION,
            )

    def decide(self, group: int) -> Decision:
        """Must be called on a thread that signals do not interrupt."""
        with self._voting:
            if self._decision is None:
                why_not, should_grow = ctypes.c_void_p(), ctypes.c_int64()
                answers = ctypes.byref(why_not), ctypes.byref(should_grow)
                self.failed = False
                if error := lib.commit(group, self._step, self._success, *answers):
                    self.failed = True
                    raise take_error(error)
                refusal = take_error(why_not.value) if why_not.value else None
                self._decision = refusal, bool(should_grow.value)
            return self._decision
