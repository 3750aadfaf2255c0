"""Which admin claim overlapped which tenant's claim, on which device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import Q

from claims.history import Columns, batches
from claims.models import Cluster, Exposure, Holding
from claims.refs import digest
from claims.rows import sync_rows

_OF_ADMIN_CLAIM = ("story", "device_key", "driver", "pool", "device", "claim_key", "namespace", "name")
_READ = (*_OF_ADMIN_CLAIM, "key", "start", "end", "exact", "admin_access")


def update_exposures(cluster: Cluster, stories: Sequence[str], holdings: list[Columns]) -> None:
    """`holdings` are all that these stories now have, already stored."""
    pairs: dict[str, Columns] = {}
    for admin in (True, False):
        own = [holding for holding in holdings if holding["admin_access"] == admin]
        others = _on_same_devices(cluster, own, admin_access=not admin)
        for holding in own:
            for other in others.get(holding["device_key"], ()):
                pairs.update(_overlap(holding, other) if admin else _overlap(other, holding))
    rows = Exposure.objects.filter(cluster=cluster)
    sync_rows(
        Exposure,
        cluster.pk,
        rows.filter(story__in=stories).union(rows.filter(tenant_story__in=stories)),
        pairs.values(),
    )


def _on_same_devices(cluster: Cluster, holdings: list[Columns], *, admin_access: bool) -> dict[str, list[Columns]]:
    if not holdings:
        return {}
    found = defaultdict(list)
    rows = Holding.objects.filter(
        Q(end=None) | Q(end__gt=min(holding["start"] for holding in holdings)), cluster=cluster
    )
    if all(holding["end"] for holding in holdings):
        rows = rows.filter(start__lt=max(holding["end"] for holding in holdings))
    for keys in batches(list({holding["device_key"] for holding in holdings})):
        for row in rows.filter(device_key__in=keys, admin_access=admin_access).values(*_READ):
            found[row["device_key"]].append(row)
    return found


def _overlap(admin: Columns, tenant: Columns) -> Iterator[tuple[str, Columns]]:
    start, end = max(admin["start"], tenant["start"]), min(filter(None, (admin["end"], tenant["end"])), default=None)
    if (end is None or start < end) and admin["namespace"] != tenant["namespace"]:
        key = digest(admin["key"], tenant["key"])
        yield (
            key,
            {
                **{name: admin[name] for name in _OF_ADMIN_CLAIM},
                "key": key,
                "start": start,
                "end": end,
                "exact": admin["exact"] and tenant["exact"],
                "tenant_story": tenant["story"],
                "tenant_key": tenant["claim_key"],
                "tenant_namespace": tenant["namespace"],
                "tenant_name": tenant["name"],
            },
        )
