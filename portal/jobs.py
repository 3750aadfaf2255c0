"""What runs by itself. The schedule is in the database, so any job may be lost or run twice."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from audit.models import Finding
from audit.wording import count, printable
from claims.errors import InputError
from claims.models import Cluster, Scan
from portal.leases import LeaseBusy, holding, is_held
from portal.models import Delivery
from portal.pruning import PRUNE_EVERY, prune_cluster
from portal.reports import deliveries, schedules
from portal.snapshots import lease_name, renew_advice, take_snapshot

logger = logging.getLogger(__name__)

_RESEND_AFTER = timedelta(seconds=30)


def tick(dispatch: Callable[[str, int], object]) -> None:
    """Hands each job that is due, and its row's id, to `dispatch`. Celery beat and the loop in `up` both call this."""
    now = timezone.now()
    schedules.queue_due(now)
    # One that is dated ahead is from before the clock was set back.
    not_on_its_way = Q(dispatched_at=None) | ~Q(dispatched_at__range=(now - _RESEND_AFTER, now + _RESEND_AFTER))
    scans = Cluster.objects.live().filter(next_scan_at__lte=now).order_by("next_scan_at")
    sends = Delivery.objects.filter(status=Delivery.Status.PENDING, next_attempt_at__lte=now).order_by("pk")
    for job, rows, lease_of in (("deliver", sends, deliveries.lease_name), ("scan", scans, lease_name)):
        due: QuerySet[Any] = rows.filter(not_on_its_way)
        for row_id in list(due.values_list("pk", flat=True)):
            if not is_held(lease_of(row_id)) and due.filter(pk=row_id).update(dispatched_at=now):
                dispatch(job, row_id)
    unadvised = Cluster.objects.filter(advice_asked_at__isnull=False, last_scan__isnull=False)
    for cluster_id in unadvised.values_list("pk", flat=True):
        if not is_held(lease_name(cluster_id)):
            dispatch("advise", cluster_id)
    # If this one is lost, tomorrow's does its work.
    unpruned = Cluster.objects.filter(demo=False, last_pruned_at__lte=now - PRUNE_EVERY)
    for cluster_id in list(unpruned.values_list("pk", flat=True)):
        if unpruned.filter(pk=cluster_id).update(last_pruned_at=now):
            dispatch("prune", cluster_id)


def prune(cluster_id: int) -> None:
    if cluster := Cluster.objects.filter(pk=cluster_id).first():
        prune_cluster(cluster)


def advise(cluster_id: int) -> None:
    with suppress(LeaseBusy), holding(lease_name(cluster_id)) as lease:
        if cluster := Cluster.objects.filter(pk=cluster_id, advice_asked_at__isnull=False).first():
            renew_advice(cluster, lease)


def scan_if_due(cluster_id: int) -> None:
    try:
        with holding(lease_name(cluster_id)) as lease:
            cluster = Cluster.objects.filter(pk=cluster_id).first()
            if not cluster or not cluster.scan_due:
                return
            try:
                logger.info("%s: %s", cluster, summary(take_snapshot(cluster, lease)))
            except InputError as error:
                logger.warning("%s: scan failed: %s", cluster, printable(error.for_the_record))
    except LeaseBusy:
        pass  # the scan that holds it does the work


JOBS: dict[str, Callable[[int], None]] = {
    "scan": scan_if_due,
    "deliver": deliveries.deliver_if_due,
    "prune": prune,
    "advise": advise,
}


def request_scan(cluster: Cluster) -> None:
    Cluster.objects.filter(pk=cluster.pk).update(next_scan_at=timezone.now())
    if settings.REDIS_URL:
        from portal.celery import send_job

        send_job("scan", cluster.pk)


def summary(scan: Scan) -> str:
    still_open = Finding.objects.open().filter(cluster=scan.cluster).count()
    missing = f"; could not list {', '.join(scan.refused_kinds)}" if scan.refused_kinds else ""
    return (
        f"{count(sum(scan.object_counts.values()), 'object')}, {count(still_open, 'open finding')} "
        f"({scan.findings_opened} new, {scan.findings_resolved} resolved){missing}"
    )
