"""Prunes a cluster's history. Nothing that holds now is touched, nor anything that an open finding refers to."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from audit.models import Escalation, Finding, Fix, Grant, Guard, Holder, Policy, PolicyViolation, Readiness, Revision
from claims import kinds
from claims.events import forget_sightings, lock_timeline
from claims.history import batches
from claims.models import (
    ClaimEvent,
    Cluster,
    CpuPool,
    Device,
    Exposure,
    MetricPoint,
    ObjectVersion,
    Scan,
    SharedCpuPod,
    StoredSighting,
    Tracked,
)
from claims.owners import GENERATED
from claims.refs import Ref
from claims.sightings import Event, Sighting, story_key

_ORDINARY_KINDS = [kind.name for kind in (kinds.CLAIMS, *GENERATED)]


def prune(cluster: Cluster, ordinary_before: datetime, audit_before: datetime) -> Counter[str]:
    """The caller keeps scans out. Each batch commits by itself, and what is left over goes next time."""
    if not cluster.pruned_before or cluster.pruned_before < audit_before:
        Cluster.objects.filter(pk=cluster.pk).update(pruned_before=audit_before)
    referred = _referred_to(cluster)
    keys = {ref.key for ref in referred}
    of_admin_access = _of_admin_access(cluster)
    removed: Counter[str] = Counter()

    def delete(what: str, rows: QuerySet[Any], key: str = "pk", keep: set[str] | None = None) -> None:
        for batch in batches([pk for pk, its_key in rows.values_list("pk", key) if its_key not in (keep or ())]):
            removed[what] += rows.model._default_manager.filter(pk__in=batch).delete()[1].get(rows.model._meta.label, 0)

    versions = ObjectVersion.objects.filter(cluster=cluster)
    ordinary = versions.filter(kind__in=_ORDINARY_KINDS, valid_to__lt=ordinary_before)
    delete("versions", ordinary, "key", keys | {ref.key for ref in of_admin_access})
    for derived in (Device, Fix, Guard, Policy, PolicyViolation, Readiness):
        delete("versions", derived.objects.filter(cluster=cluster, valid_to__lt=ordinary_before))
    for model, key in (
        (ObjectVersion, "key"),
        (Grant, "subject_key"),
        (Holder, "key"),
        (Escalation, "key"),
        (CpuPool, "key"),
        (SharedCpuPod, "key"),
    ):
        delete("versions", model._default_manager.filter(cluster=cluster, valid_to__lt=audit_before), key, keys)
    delete("findings", Finding.objects.filter(cluster=cluster, resolved_at__lt=audit_before))
    delete(
        "revisions",
        Revision.objects.filter(finding__cluster=cluster, until__lt=audit_before, finding__resolved_at__isnull=False),
    )
    delete("metric points", MetricPoint.objects.filter(cluster=cluster, time__lt=audit_before))
    delete("gaps", ClaimEvent.objects.filter(cluster=cluster, event=Event.GAP, until__lt=audit_before))
    # The last scan before the limit still says what was true at it.
    old_scans = cluster.scans.filter(taken_at__lt=audit_before)
    at_the_limit = old_scans.filter(status=Scan.Status.PUBLISHED).order_by("taken_at", "pk").last()
    needed = filter(None, (at_the_limit and at_the_limit.pk, cluster.last_scan_id, cluster.last_failure_id))
    delete("scans", old_scans.exclude(pk__in=list(needed)))
    removed["sightings"] = _prune_timeline(cluster, ordinary_before, audit_before, referred)
    return +removed


def _referred_to(cluster: Cluster) -> set[Ref]:
    referred: set[Ref] = set()
    for finding in Finding.objects.unresolved().filter(cluster=cluster).defer("via", "evidence").iterator():
        referred.update([finding.object], map(Ref.from_json, finding.related))
    return referred


def _kept_long(cluster: Cluster) -> Q:
    overlapped = Exposure.objects.filter(cluster=cluster).values("tenant_key")
    return Q(admin_access=True) | Q(key__in=overlapped) | Q(kind=kinds.NAMESPACES.name)


def _of_admin_access(cluster: Cluster) -> set[Ref]:
    """Admin claims, the claims that they overlapped, and the pods of both."""
    claims = Tracked.objects.filter(_kept_long(cluster), cluster=cluster, kind=kinds.CLAIMS.name)
    reserved = ClaimEvent.objects.filter(cluster=cluster, story__in=claims.values("story"), event=Event.RESERVED)
    pods = [*reserved.values_list("namespace", "detail"), *claims.values_list("namespace", "pod")]
    return {claim.ref for claim in claims} | {Ref("", kinds.PODS.name, *pod) for pod in pods}


def _prune_timeline(cluster: Cluster, ordinary_before: datetime, audit_before: datetime, referred: set[Ref]) -> int:
    """Events, holdings and exposures follow from sightings, so only those are chosen."""
    tracked = Tracked.objects.filter(cluster=cluster)
    past = Q(last_seen__lt=audit_before) | Q(~_kept_long(cluster), last_seen__lt=ordinary_before)
    ended = tracked.filter(past, state=Tracked.State.DELETED)
    # Refusals, and writes that a log has no body for, belong to no tracked object.
    untracked = StoredSighting.objects.filter(cluster=cluster).exclude(story__in=tracked.values("story"))
    stories = {*ended.values_list("story", flat=True), *untracked.values_list("story", flat=True)}
    stories -= {story_key(ref.kind, ref.namespace, ref.name) for ref in referred}
    forgotten = 0
    for some in batches(sorted(stories)):
        with transaction.atomic():
            lock_timeline(cluster)
            gone = set(ended.filter(story__in=some).values_list("uid", flat=True))
            staying = defaultdict(set)
            for story, uid in tracked.filter(story__in=some).exclude(uid__in=gone).values_list("story", "uid"):
                staying[story].add(uid)

            def is_past(sighting: Sighting, gone: set[str] = gone, staying: dict[str, set[str]] = staying) -> bool:
                if sighting.uid in gone or sighting.uid in staying[sighting.story]:
                    return sighting.uid in gone
                # It may be all that says who made an object of its name that stays.
                look, request = sighting.look, sighting.request
                kept_long = staying[sighting.story] or (look and look.admin) or (request and request.refusal)
                return sighting.time < (audit_before if kept_long else ordinary_before)

            forgotten += forget_sightings(cluster, some, is_past)
    return forgotten
