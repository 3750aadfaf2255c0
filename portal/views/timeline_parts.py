"""Rows and marks that the timeline, a device's page and a claim's page share."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse

from audit.wording import duration
from claims.models import ClaimEvent, Exposure, Holding
from claims.sightings import tracked_key
from claims.times import to_the_second
from portal import charts
from portal import timeline_queries as queries
from portal.views.visit import Visit


def claim_link(visit: Visit, key: str) -> str:
    return reverse("claim", args=[visit.cluster.slug, key])


def span_words(start: datetime, end: datetime | None, exact: bool) -> str:
    length = f"{'' if exact else 'about '}{duration(end - start)}" if end else "still held"
    return f"From {to_the_second(start)}, {length}"


def holding_mark(visit: Visit, holding: Holding, lane: str, until: datetime, *more: str) -> charts.Mark:
    series = charts.ADMIN if holding.admin_access else charts.ORDINARY
    lines = [
        f"{holding.namespace}/{holding.name}",
        holding.workload,
        *more,
        span_words(holding.start, holding.end, holding.exact),
    ]
    link = claim_link(visit, holding.claim_key)
    return charts.Mark(series, lane, holding.start, holding.end or until, list(filter(None, lines)), link)


def exposure_table(visit: Visit, rows: QuerySet[Exposure]) -> dict[str, Any]:
    sort, fields = visit.ordering({"start": ("-start",), "device": ("driver", "pool", "device")})
    page = visit.page(rows.order_by(*fields), "exposures", size=15)
    until = queries.known_until(visit.cluster)
    keys = [key for row in page for key in (row.claim_key, row.tenant_key)]
    claims = queries.claims(visit.user, visit.cluster).filter(key__in=keys)
    whose = {claim.key: queries.claim_json(visit.user, claim) for claim in claims}

    def shown(row: Exposure) -> dict[str, Any]:
        behind = {"admin": whose.get(row.claim_key), "tenant": whose.get(row.tenant_key)}
        return queries.exposure_json(visit.user, row, until) | behind

    return {
        "sort": sort,
        "known_until": until,
        "exposure_page": page,
        "exposures": [(row, shown(row)) for row in page],
    }


def event_rows(visit: Visit, events: Iterable[ClaimEvent]) -> list[tuple[ClaimEvent, dict[str, Any], str]]:
    def link(event: ClaimEvent) -> str:
        return claim_link(visit, tracked_key(event.uid)) if event.uid and event.kind == "ResourceClaim" else ""

    return [(event, queries.event_json(visit.user, event), link(event)) for event in events]
