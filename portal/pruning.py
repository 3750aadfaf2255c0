"""The job that keeps history within the retention settings."""

from collections import Counter
from datetime import timedelta

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Max
from django.utils import timezone

from audit.retention import prune
from claims.models import Cluster
from portal.models import AdminAction, Delivery
from portal.snapshots import between_scans
from portal.statistics import renew_statistics
from portal.timeline_queries import known_until

PRUNE_EVERY = timedelta(days=1)


def prune_cluster(cluster: Cluster) -> Counter[str]:
    """Ages count from the last that is known of the cluster, so one that has gone silent keeps its last days."""
    with between_scans(cluster):
        cluster.refresh_from_db()
        latest = min(known_until(cluster), timezone.now())
        removed = prune(cluster, latest - settings.KEEP_ORDINARY, latest - settings.KEEP_AUDIT)
    old = Delivery.objects.filter(created_at__lt=timezone.now() - settings.KEEP_AUDIT).exclude(
        status=Delivery.Status.PENDING
    )
    # The next report goes on from the last that was sent.
    last_sent = Delivery.objects.exclude(sent_at=None).values("series").annotate(last=Max("pk")).values("last")
    old.exclude(pk__in=last_sent).delete()
    AdminAction.objects.filter(time__lt=timezone.now() - settings.KEEP_AUDIT).delete()
    cluster.uploads.filter(finished_at__lt=timezone.now() - settings.KEEP_ORDINARY).delete()
    Session.objects.filter(expire_date__lt=timezone.now()).delete()
    renew_statistics()
    return removed
