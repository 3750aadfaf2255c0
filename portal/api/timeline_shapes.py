"""The shapes of the answers on claims, devices and the timeline."""

from rest_framework import serializers as s

from claims import models
from claims.sightings import Event, Source
from portal.api.shapes import OfScan, Paged, Reference, Shape, one_of, texts

DEVICE_STATUSES = models.Device.Status.values


class DeviceName(Shape):
    driver = s.CharField()
    pool = s.CharField()
    device = s.CharField()


class TimelineEvent(Shape):
    id = s.IntegerField()
    time = s.DateTimeField()
    event = one_of(Event)
    object = Reference()
    uid = s.CharField(allow_null=True)
    admin_access = s.BooleanField(allow_null=True)
    actor = s.CharField(allow_null=True, help_text="The username, from an audit log.")
    as_user = s.CharField(allow_null=True, help_text="Whom the actor impersonated.")
    actor_inferred = s.BooleanField(help_text="Matched by name and time, from a log without bodies.")
    devices = DeviceName(many=True)
    source = one_of(Source)  # type: ignore[assignment]
    seen_between = s.ListField(
        child=s.DateTimeField(allow_null=True), allow_null=True, help_text="Where the time is not exact: its bounds."
    )
    until = s.DateTimeField(allow_null=True, help_text="The end of a gap.")
    detail = s.CharField(allow_null=True, help_text="The pod of a reservation; the cause of a refusal or a gap.")


class Timeline(Paged):
    watched_since = s.DateTimeField(allow_null=True)
    watched_until = s.DateTimeField(allow_null=True, help_text="Nothing later is vouched for.")
    results = TimelineEvent(many=True)


class HoldingClaim(Reference):
    uid = s.CharField()
    admin_access = s.BooleanField()


class Device(DeviceName):
    node = s.CharField(allow_null=True)
    status = one_of(models.Device.Status)
    taints = texts()
    claims = HoldingClaim(many=True)
    hidden_claims = s.IntegerField(help_text="Those outside the caller's namespaces.")


class Devices(OfScan):
    results = Device(many=True)


class Claim(Shape):
    object = Reference()
    uid = s.CharField()
    admin_access = s.BooleanField()
    state = one_of(models.Tracked.State)
    created_at = s.DateTimeField()
    created_by = s.CharField(allow_null=True)
    pod = s.CharField(allow_null=True)
    workload = Reference(allow_null=True)
    template = s.CharField(allow_null=True)
    why_pending = s.CharField(allow_null=True)


class Span(DeviceName):
    start = s.DateTimeField()
    end = s.DateTimeField(allow_null=True)
    exact = s.BooleanField()


class Holding(Span):
    node = s.CharField(allow_null=True)
    admin_access = s.BooleanField()


class ClaimDetail(Claim):
    holdings = Holding(many=True)


class Exposure(Span):
    admin_claim = Reference(allow_null=True, help_text="Null outside the caller's namespaces.")
    tenant_claim = Reference(allow_null=True, help_text="Null outside the caller's namespaces.")
    seconds = s.FloatField()


class StatusWrites(Shape):
    user = s.CharField()
    verb = s.CharField()
    part = s.ChoiceField(["binding", "device-status", "unknown"])
    driver = s.CharField(allow_null=True)
    count = s.IntegerField()
    since = s.DateTimeField()
    until = s.DateTimeField()
