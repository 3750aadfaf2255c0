"""What pages and routes read of claims, devices and the timeline. A team is never told another tenant's name."""

from datetime import datetime
from typing import Any

from django.db.models import Max, Min, Q, QuerySet, Sum
from django.utils import timezone

from claims import kinds
from claims.models import ClaimEvent, Cluster, Device, Exposure, Holding, StatusWrite, Tracked, Watch
from claims.refs import Ref, subject_named
from claims.sightings import Event
from claims.visibility import Reader

HIDDEN_ACCOUNT = "(an account of another namespace)"
IN_ORDER = ("time", "step", "id")


def watch_of(cluster: Cluster) -> Watch:
    return Watch.objects.filter(cluster=cluster).first() or Watch(cluster=cluster)


def known_until(cluster: Cluster) -> datetime:
    """How far something that has not ended is known to have lasted."""
    watch, scan = watch_of(cluster), cluster.last_scan
    latest = max(filter(None, (watch.until, watch.log_until, scan.taken_at if scan else None)), default=None)
    return timezone.now() if not latest or (cluster.is_live and watch.running) else latest


def events(user: Reader, cluster: Cluster) -> QuerySet[ClaimEvent]:
    return ClaimEvent.objects.visible_to(user).filter(cluster=cluster)


def claims(user: Reader, cluster: Cluster) -> QuerySet[Tracked]:
    return Tracked.objects.visible_to(user).filter(cluster=cluster, kind=kinds.CLAIMS.name)


def once_labelled_namespaces(user: Reader, cluster: Cluster) -> QuerySet[Tracked]:
    return Tracked.objects.visible_to(user).filter(cluster=cluster, kind=kinds.NAMESPACES.name)


def holdings(user: Reader, cluster: Cluster) -> QuerySet[Holding]:
    return Holding.objects.visible_to(user).filter(cluster=cluster)


def exposures(user: Reader, cluster: Cluster) -> QuerySet[Exposure]:
    return Exposure.objects.visible_to(user).filter(cluster=cluster)


def devices(user: Reader, cluster: Cluster) -> QuerySet[Device]:
    return Device.objects.visible_to(user).filter(cluster=cluster).as_of()


def status_writes(user: Reader, cluster: Cluster, wanted: Q | None = None) -> Any:
    rows = StatusWrite.objects.visible_to(user).filter(wanted or Q(), cluster=cluster)
    summary = rows.values("user", "verb", "part", "driver").annotate(
        count=Sum("writes"), since=Min("first"), until=Max("last")
    )
    return summary.order_by("user", "part", "driver", "verb")


def during(since: datetime, until: datetime) -> Q:
    return Q(Q(end=None) | Q(end__gte=since), start__lte=until)


def since_then(time: datetime) -> Q:
    """A gap that began earlier still counts while it lasts."""
    return Q(time__gte=time) | Q(event=Event.GAP, until__gt=time)


def username(user: Reader, cluster_id: int, name: str) -> str | None:
    subject = subject_named(name)
    shown = subject.namespace == "kube-system" or user.scope.sees(cluster_id, subject)
    return (name or None) if shown else HIDDEN_ACCOUNT


def event_json(user: Reader, event: ClaimEvent) -> dict[str, Any]:
    return {
        **{
            name: getattr(event, name) for name in ("id", "time", "event", "admin_access", "devices", "source", "until")
        },
        "object": event.object.as_json(),
        "uid": event.uid or None,
        "actor": username(user, event.cluster_id, event.actor),
        "as_user": username(user, event.cluster_id, event.as_user),
        "actor_inferred": event.actor_inferred,
        "seen_between": None if event.exact else [event.after, event.time],
        "detail": event.detail or None,
    }


def claim_json(user: Reader, claim: Tracked) -> dict[str, Any]:
    return {
        "object": claim.ref.as_json(),
        **{name: getattr(claim, name) for name in ("uid", "admin_access", "state", "workload")},
        "created_at": claim.since,
        "created_by": username(user, claim.cluster_id, claim.by),
        "pod": claim.pod or None,
        "template": claim.template or None,
        "why_pending": (claim.state == Tracked.State.PENDING and claim.why_pending) or None,
    }


def holding_json(holding: Holding) -> dict[str, Any]:
    fields = ("driver", "pool", "device", "admin_access", "start", "end", "exact")
    return {name: getattr(holding, name) for name in fields} | {"node": holding.node or None}


def device_json(user: Reader, device: Device) -> dict[str, Any]:
    seen = [claim for claim in device.claims if user.scope.sees_namespace(device.cluster_id, claim["namespace"])]
    return {
        **{name: getattr(device, name) for name in ("driver", "pool", "status", "taints")},
        "device": device.name,
        "node": device.node or None,
        "claims": seen,
        "hidden_claims": len(device.claims) - len(seen),
    }


def exposure_json(user: Reader, exposure: Exposure, until: datetime) -> dict[str, Any]:
    def claim(namespace: str, name: str) -> dict[str, Any] | None:
        ref = Ref(kinds.DRA_GROUP, kinds.CLAIMS.name, namespace, name)
        return ref.as_json() if user.scope.sees(exposure.cluster_id, ref) else None

    return {
        **{name: getattr(exposure, name) for name in ("driver", "pool", "device", "start", "end", "exact")},
        "admin_claim": claim(exposure.namespace, exposure.name),
        "tenant_claim": claim(exposure.tenant_namespace, exposure.tenant_name),
        "seconds": exposure.lasted(until).total_seconds(),
    }
