"""What changed in a cluster between two times. A grant that came and went in between is there twice."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

from django.db.models import F, Q

from audit.findings import Severity
from audit.models import Grant, Revision
from claims.history import batches
from claims.models import Cluster, Scan
from claims.visibility import Reader
from portal import finding_queries, queries


class Kind(StrEnum):
    OPENED = "finding-opened"
    WIDENED = "finding-widened"
    RESOLVED = "finding-resolved"
    GAINED = "grant-gained"
    LOST = "grant-lost"


class Change(NamedTuple):
    time: datetime
    kind: Kind
    row: int  # the id of the finding, or of the grant's version
    verbs: tuple[str, ...] = ()  # those gained or lost

    @property
    def key(self) -> tuple[str, int]:
        return f"{self.kind} {self.time.isoformat()}", self.row

    @property
    def of_grant(self) -> bool:
        return self.kind in (Kind.GAINED, Kind.LOST)


def _within(column: str, since: datetime, until: datetime | None) -> Q:
    return Q(**{f"{column}__gt": since}) & (Q(**{f"{column}__lte": until}) if until else Q())


def changes(
    user: Reader, cluster: Cluster, since: datetime, until: datetime | None, lowest: Severity = Severity.INFO
) -> list[Change]:
    """Oldest first, after `since` and up to `until`."""
    rows = finding_queries.findings(user).filter(cluster=cluster, severity_rank__gte=lowest.rank)
    found = list(_of_grants(user, cluster, since, until))
    for kind, column in ((Kind.OPENED, "first_seen"), (Kind.RESOLVED, "resolved_at")):
        found += [
            Change(time, kind, pk) for time, pk in rows.filter(_within(column, since, until)).values_list(column, "pk")
        ]
    grown = Revision.objects.filter(_within("until", since, until), grew=True, finding__in=rows.values("pk"))
    found += [Change(time, Kind.WIDENED, pk) for time, pk in grown.values_list("until", "finding")]
    return sorted(found)


def _of_grants(user: Reader, cluster: Cluster, since: datetime, until: datetime | None) -> Iterator[Change]:
    """A version that ends as the next begins is one grant whose verbs or bindings changed."""
    rows = Grant.objects.visible_to(user).filter(cluster=cluster)
    begun, ended = (
        {
            (key, time): (pk, set(verbs))
            for key, time, pk, verbs in rows.filter(_within(column, since, until))
            .exclude(valid_to=F("valid_from"))
            .values_list("key", column, "pk", "verbs")
        }
        for column in ("valid_from", "valid_to")
    )
    for kind, these, others in ((Kind.GAINED, begun, ended), (Kind.LOST, ended, begun)):
        for (key, time), (pk, verbs) in these.items():
            if differing := verbs - others.get((key, time), (0, set()))[1]:
                yield Change(time, kind, pk, tuple(sorted(differing)))


def changes_json(user: Reader, cluster: Cluster, some: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """Findings are as they are now."""
    for batch in batches(some):
        rows = finding_queries.findings(user).filter(pk__in=[change.row for change in batch if not change.of_grant])
        findings = {row.pk: finding_queries.finding_json(user, row) for row in finding_queries.as_of(rows)}
        grants = Grant.objects.visible_to(user).in_bulk([change.row for change in batch if change.of_grant])
        for change in batch:
            if change.row in (grants if change.of_grant else findings):  # or it has just been pruned
                grant = (
                    queries.grant_json(user, grants[change.row]) | {"verbs": change.verbs} if change.of_grant else None
                )
                finding = None if change.of_grant else findings[change.row]
                yield {"time": change.time, "change": change.kind.value, "grant": grant, "finding": finding}


def default_since(until: datetime) -> datetime:
    return until - min(timedelta(days=7), until - datetime.min.replace(tzinfo=UTC))


def known_since(user: Reader, cluster: Cluster) -> datetime | None:
    published = queries.scans(user, cluster).filter(status=Scan.Status.PUBLISHED)
    first: datetime | None = published.order_by("taken_at").values_list("taken_at", flat=True).first()
    return first and max(first, cluster.pruned_before or first)
