"""What a rule may look at. The engine asks for what it cannot import: a second look, and the timeline."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Protocol

from audit.inventory import Inventory
from audit.matrix import Matrix
from audit.pending import Diagnosis
from claims.kinds import Kind
from claims.objects import Record
from claims.owners import top_owner
from claims.refs import Ref
from claims.state import ClusterState

GRACE = timedelta(minutes=10)


class Confirm(Protocol):
    """Lists are taken at different moments, so what they seem to show is read again. Raises `CannotConfirm`."""

    def reread(self, ref: Ref) -> Record | None: ...

    def relist(self, kind: Kind, field_selector: str) -> Sequence[Record]: ...


class Refusal(NamedTuple):
    time: datetime
    actor: str
    as_user: str
    namespace: str


class History(Protocol):
    def refusals(self, since: datetime) -> Sequence[Refusal]: ...


class Facts:
    def __init__(self, state: ClusterState, confirm: Confirm | None = None, history: History | None = None) -> None:
        self.state, self.confirm, self.history = state, confirm, history

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(self.state)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.state)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.state, self.inventory)

    def top_owner(self, record: Record) -> Ref:
        return top_owner(record, self.state.get)

    def past_grace(self, *times: datetime | None) -> bool:
        """Whether the latest of these is old enough not to be work in progress. No time at all counts as old."""
        return all(time is None or time < self.state.taken_at - GRACE for time in times)
