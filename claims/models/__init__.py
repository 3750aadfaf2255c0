from claims.models.cpus import CpuPool, SharedCpuPod
from claims.models.metrics import MetricPoint, MetricSource, StoredTally
from claims.models.snapshots import (
    DEFAULT_INTERVAL,
    Cluster,
    ClusterQuerySet,
    ObjectVersion,
    Scan,
    ScanQuerySet,
    Versioned,
    VersionQuerySet,
)
from claims.models.timeline import (
    ClaimEvent,
    Derived,
    Device,
    Exposure,
    Holding,
    StatusWrite,
    StoredSighting,
    Tracked,
    Watch,
)

__all__ = [
    "DEFAULT_INTERVAL",
    "ClaimEvent",
    "Cluster",
    "ClusterQuerySet",
    "CpuPool",
    "Derived",
    "Device",
    "Exposure",
    "Holding",
    "MetricPoint",
    "MetricSource",
    "ObjectVersion",
    "Scan",
    "ScanQuerySet",
    "SharedCpuPod",
    "StatusWrite",
    "StoredSighting",
    "StoredTally",
    "Tracked",
    "VersionQuerySet",
    "Versioned",
    "Watch",
]
