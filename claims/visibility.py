"""The one gate on what a reader sees. Every queryset that reaches a page or a route passes `visible_to`."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

from django.db import models
from django.db.models import Q

from claims.refs import ACCOUNTS_OF, Ref

M = TypeVar("M", bound=models.Model)


@dataclass(frozen=True)
class Reach:
    """None stands for all."""

    cluster_id: int | None = None
    namespaces: frozenset[str] | None = None
    may_write: bool = True
    administers: bool = True

    def within(self, limit: "Reach") -> "Reach | None":
        if None not in (self.cluster_id, limit.cluster_id) and self.cluster_id != limit.cluster_id:
            return None
        if self.namespaces is None or limit.namespaces is None:
            namespaces = limit.namespaces if self.namespaces is None else self.namespaces
        elif not (namespaces := self.namespaces & limit.namespaces):
            return None
        rights = self.may_write and limit.may_write, self.administers and limit.administers
        return Reach(self.cluster_id or limit.cluster_id, namespaces, *rights)


@dataclass(frozen=True)
class Scope:
    reaches: tuple[Reach, ...]

    def within(self, limit: Reach) -> "Scope":
        return Scope(tuple(filter(None, (reach.within(limit) for reach in self.reaches))))

    def _in(self, cluster_id: int) -> list[Reach]:
        return [reach for reach in self.reaches if reach.cluster_id in (None, cluster_id)]

    def sees_whole(self, cluster_id: int) -> bool:
        return any(reach.namespaces is None for reach in self._in(cluster_id))

    def sees_namespace(self, cluster_id: int, namespace: str) -> bool:
        return any(reach.namespaces is None or namespace in reach.namespaces for reach in self._in(cluster_id))

    def sees(self, cluster_id: int, ref: Ref) -> bool:
        """Cluster-wide objects such as a ClusterRole belong to no tenant."""
        of_accounts = ref.kind == "Group" and ref.name.startswith(ACCOUNTS_OF)
        home = ref.name.removeprefix(ACCOUNTS_OF) if of_accounts else ref.home
        return not home or self.sees_namespace(cluster_id, home)

    def may_scan(self, cluster_id: int) -> bool:
        return self.writing.sees_whole(cluster_id)

    def may_waive(self, cluster_id: int, ref: Ref) -> bool:
        return self.writing.sees_namespace(cluster_id, ref.home)

    def sees_cluster(self, cluster_id: int) -> bool:
        return bool(self._in(cluster_id))

    def namespaces_in(self, cluster_id: int) -> list[str]:
        """Empty where it sees the whole cluster."""
        named = {name for reach in self._in(cluster_id) for name in reach.namespaces or ()}
        return [] if self.sees_whole(cluster_id) else sorted(named)

    @property
    def writing(self) -> "Scope":
        return Scope(tuple(reach for reach in self.reaches if reach.may_write))

    def administers(self, cluster_id: int) -> bool:
        return any(reach.administers and reach.namespaces is None for reach in self._in(cluster_id))

    @property
    def administers_all(self) -> bool:
        return any(reach.administers and not (reach.cluster_id or reach.namespaces) for reach in self.reaches)


class Reader(Protocol):
    @property
    def scope(self) -> Scope: ...


class Audience(NamedTuple):
    """A reader who is not a user."""

    scope: Scope


UNRESTRICTED = Audience(Scope((Reach(),)))


class ScopedQuerySet(models.QuerySet[M]):
    cluster_field = "cluster_id"

    def visible_to(self, user: Reader) -> Self:
        allowed = Q(pk__in=[])
        for reach in user.scope.reaches:
            within = Q() if reach.namespaces is None else self.in_namespaces(sorted(reach.namespaces))
            if reach.cluster_id is not None:
                within &= Q(**{self.cluster_field: reach.cluster_id})
            if not within:
                return self.all()
            allowed |= within
        return self.filter(allowed)

    def in_namespaces(self, namespaces: list[str]) -> Q:
        """The rows that a team limited to these namespaces may see."""
        return Q(namespace__in=namespaces)


class ClusterWideQuerySet(ScopedQuerySet[M]):
    def in_namespaces(self, namespaces: list[str]) -> Q:
        """These are about every tenant at once, so a team sees none."""
        return Q(pk__in=[])
