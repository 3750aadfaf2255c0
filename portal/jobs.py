"""What runs by itself. The schedule is in the database, so any job may be lost or run twice."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from audit.wording import count, printable
from claims.errors import InputError
from claims.models import Cluster, Scan
from portal.leases import LeaseBusy, holding, is_held
from portal.snapshots import lease_name, take_snapshot

logger = logging.getLogger(__name__)

_RESEND_AFTER = timedelta(seconds=30)


def tick(dispatch: Callable[[int], object]) -> None:
    """Hands each cluster that is due to `dispatch`. Celery beat and the loop inside `up` both call this."""
    now = timezone.now()
    not_on_its_way = Q(dispatched_at=None) | Q(dispatched_at__lte=now - _RESEND_AFTER)
    due = Cluster.objects.live().filter(not_on_its_way, next_scan_at__lte=now)
    for cluster_id in list(due.order_by("next_scan_at").values_list("pk", flat=True)):
        if not is_held(lease_name(cluster_id)) and due.filter(pk=cluster_id).update(dispatched_at=now):
            dispatch(cluster_id)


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


def request_scan(cluster: Cluster) -> None:
    Cluster.objects.filter(pk=cluster.pk).update(next_scan_at=timezone.now())
    if settings.REDIS_URL:
        from portal.celery import send_scan

        send_scan(cluster.pk)


def summary(scan: Scan) -> str:
    still_open = scan.cluster.findings.filter(resolved_at=None).count()
    missing = f"; could not list {', '.join(scan.refused_kinds)}" if scan.refused_kinds else ""
    return (
        f"{count(sum(scan.object_counts.values()), 'object')}, {count(still_open, 'open finding')} "
        f"({scan.findings_opened} new, {scan.findings_resolved} resolved){missing}"
    )
