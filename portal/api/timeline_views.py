from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from claims import models
from claims.sightings import tracked_key
from portal import timeline_filters
from portal import timeline_queries as queries
from portal.api import pagination
from portal.api import timeline_shapes as shapes
from portal.api.route import Route


class Timeline(Route):
    queryset = models.ClaimEvent.objects.none()
    serializer_class = shapes.Timeline
    filterset_class = timeline_filters.EventFilter
    pagination_class = pagination.InTimeOrder

    @extend_schema(filters=True, parameters=pagination.PARAMETERS)
    def show(self, request: Request, slug: str) -> Response:
        """Events of claims and admin-access labels, oldest first, with the gaps in which nobody watched."""
        cluster = self.cluster
        events = self.page_of(self.filter_queryset(queries.events(self.user, cluster)))
        page = self.get_paginated_response([queries.event_json(self.user, event) for event in events]).data
        watch = queries.watch_of(cluster)
        return self.answer({"watched_since": watch.since, "watched_until": watch.until} | page)


class Devices(Route):
    queryset = models.Device.objects.none()
    serializer_class = shapes.Devices
    filterset_class = timeline_filters.DeviceFilter

    @extend_schema(filters=True, parameters=pagination.PARAMETERS)
    def show(self, request: Request, slug: str) -> Response:
        """The devices on offer at the last scan, and the claims that held them."""
        cluster = self.cluster
        devices = self.page_of(self.filter_queryset(queries.devices(self.user, cluster)))
        return self.answer_page([queries.device_json(self.user, device) for device in devices])


class Claims(Route):
    queryset = models.Tracked.objects.none()
    serializer_class = shapes.Claim
    filterset_class = timeline_filters.ClaimFilter

    def list(self, request: Request, slug: str) -> Response:
        """Every claim that has been seen, deleted ones too."""
        claims = self.page_of(self.filter_queryset(queries.claims(self.user, self.cluster)))
        return self.answer_list([queries.claim_json(self.user, claim) for claim in claims])

    @extend_schema(responses=shapes.ClaimDetail)
    def retrieve(self, request: Request, slug: str, uid: str) -> Response:
        """One claim, with each device that it has held."""
        cluster = self.cluster
        if not (claim := queries.claims(self.user, cluster).filter(key=tracked_key(uid)).first()):
            raise NotFound
        held = (
            queries.holdings(self.user, cluster).filter(story=claim.story, claim_key=claim.key).order_by("start", "pk")
        )
        shown = queries.claim_json(self.user, claim) | {"holdings": list(map(queries.holding_json, held))}
        return Response(shapes.ClaimDetail(shown).data)


class Exposures(Route):
    queryset = models.Exposure.objects.none()
    serializer_class = shapes.Exposure
    filterset_class = timeline_filters.ExposureFilter

    def list(self, request: Request, slug: str) -> Response:
        """Each time that an admin claim and another namespace's claim held one device."""
        cluster = self.cluster
        exposures = self.page_of(self.filter_queryset(queries.exposures(self.user, cluster)))
        until = queries.known_until(cluster)
        return self.answer_list([queries.exposure_json(self.user, exposure, until) for exposure in exposures])


class StatusWrites(Route):
    serializer_class = shapes.StatusWrites
    pagination_class = pagination.ByOffset
    filter_backends = []

    def list(self, request: Request, slug: str) -> Response:
        """Who wrote claim status in the imported audit logs, by verb and driver."""
        cluster = self.cluster
        rows = self.page_of(queries.status_writes(self.user, cluster))
        return self.answer_list(
            [
                row | {"user": queries.username(self.user, cluster.pk, row["user"]), "driver": row["driver"] or None}
                for row in rows
            ]
        )
