"""Compares a list with the timeline, and sights what differs: all that is known of it is "seen between"."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from claims import kinds
from claims.kinds import Kind
from claims.models import Cluster, Scan, Tracked
from claims.objects import Claim, Namespace, Record
from claims.refs import digest
from claims.sightings import Look, Origin, Sighting, Source
from claims.state import Coverage

_FIELDS = ("kind", "uid", "look", "workload", "namespace", "name", "last_seen", "only_in_log")


def differences(
    cluster: Cluster,
    kind: Kind,
    records: Iterable[Record],
    *,
    source: Source,
    time: datetime,
    after: datetime | None,
    whole: bool,
    origin_of: Callable[[Claim], Origin | None] = lambda claim: None,
) -> Iterator[Sighting]:
    unseen = {row.uid: row for row in _living(cluster).filter(kind=kind.name).values_list(*_FIELDS, named=True)}
    for record in records:
        assert isinstance(record, Claim | Namespace)
        if not record.uid and cluster.is_live:
            continue  # a manifest, laid beside the real object
        sighting = Sighting.of(record, source, max(time, record.created or time))
        row = unseen.pop(sighting.uid, None)
        if isinstance(record, Namespace) and not (row or record.allows_admin_access):
            continue
        origin = origin_of(record) if isinstance(record, Claim) else None
        if not row or row.only_in_log or row.look != digest(sighting.look) or (origin and not row.workload):
            yield sighting.but(after=after, origin=origin)
    for row in unseen.values() if whole else ():
        if row.last_seen < time:  # otherwise it came after the list was taken
            yield _absence(row, source, time).but(after=after)


def missed_by_scans(cluster: Cluster) -> Iterator[Sighting]:
    """Where a log ends before an object does, and no scan has seen it, it was gone by the first scan after."""
    for row in _living(cluster).filter(only_in_log=True).values_list(*_FIELDS, named=True):
        whole = {f"coverage__{row.kind}__in": [coverage.value for coverage in Coverage if coverage.complete]}
        later = Scan.objects.filter(cluster=cluster, taken_at__gt=row.last_seen, **whole).order_by("taken_at")
        if time := later.values_list("taken_at", flat=True).first():
            absence = _absence(row, Source.SNAPSHOT, time)
            # A namespace that the scan did not note may be there still, without its label.
            yield absence.but(gone=False, look=Look()) if row.kind == kinds.NAMESPACES.name else absence


def _living(cluster: Cluster) -> QuerySet[Tracked]:
    """A scan notes a namespace only while it has the label."""
    without_label = Q(kind=kinds.NAMESPACES.name, admin_access=False)
    return Tracked.objects.filter(cluster=cluster).exclude(state=Tracked.State.DELETED).exclude(without_label)


def _absence(row: Any, source: Source, time: datetime) -> Sighting:
    namespace = row.namespace if kinds.KINDS[row.kind].namespaced else ""
    return Sighting(kind=row.kind, namespace=namespace, name=row.name, uid=row.uid, source=source, time=time, gone=True)
