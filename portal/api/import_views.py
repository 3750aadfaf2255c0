"""The route that takes a dump from a cluster which the portal cannot reach."""

from django.conf import settings
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.exceptions import APIException, ParseError, PermissionDenied, Throttled
from rest_framework.request import Request
from rest_framework.response import Response

from claims.models import Cluster
from claims.refs import SLUG
from portal import admin_log, jobs, models, uploads
from portal.api import pagination
from portal.api.route import Route
from portal.api.shapes import Detail, Shape


class Import(Shape):
    id = s.IntegerField()
    status = s.ChoiceField(models.Upload.Status.choices)
    error = s.CharField(allow_blank=True, help_text="Why it was refused.")
    scan = s.IntegerField(source="scan_id", allow_null=True)
    size = s.IntegerField()
    sender = s.CharField()
    received_at = s.DateTimeField()
    finished_at = s.DateTimeField(allow_null=True)


class _TooLarge(APIException):
    status_code = 413


class Imports(Route):
    queryset = models.Upload.objects.none()
    serializer_class = Import
    pagination_class = pagination.NewestFirst

    def _rows(self) -> QuerySet[models.Upload]:
        return models.Upload.objects.visible_to(self.user).filter(cluster=self.cluster).defer("body")

    def list(self, request: Request, slug: str) -> Response:
        """The dumps that were posted, newest first."""
        return self.answer_list(self.page_of(self._rows()))

    def retrieve(self, request: Request, slug: str, id: int) -> Response:
        return self.answer(get_object_or_404(self._rows(), pk=id))

    @extend_schema(request={"application/octet-stream": OpenApiTypes.BINARY}, responses={202: Import, 413: Detail})
    def create(self, request: Request, slug: str) -> Response:
        """Post what `claimwatch dump` wrote, gzipped or not. An administrator of all clusters creates a new one so."""
        is_new = (
            self.user.scope.administers_all and SLUG.fullmatch(slug) and not Cluster.objects.filter(slug=slug).exists()
        )
        cluster = Cluster(slug=slug) if is_new else self.cluster
        self.require_writer()
        if not is_new:
            self._check_right(cluster)
        if not is_new and uploads.waiting(cluster) >= uploads.MOST_WAITING:
            raise Throttled(30, f"{uploads.MOST_WAITING} dumps of this cluster are waiting for a worker.")
        body = _body(request)
        if is_new:
            cluster = Cluster.objects.get_or_create(slug=slug)[0]
            admin_log.record(self.user, "added a cluster", cluster)
        elif cluster.is_live:
            admin_log.record(self.user, "posted a dump over a scanned cluster", cluster)
        upload = uploads.accept(cluster, body, self.user.username)
        jobs.send_soon("import", cluster.pk)
        return Response(Import(upload).data, status=202, headers={"Location": f"{request.path}{upload.pk}/"})

    def _check_right(self, cluster: Cluster) -> None:
        if cluster.demo:
            raise PermissionDenied("The demo takes no import; choose another name.")
        if not self.user.scope.may_scan(cluster.pk):
            raise PermissionDenied("An import needs the auditor role in the whole cluster.")
        if cluster.is_live and not self.user.scope.administers(cluster.pk):
            raise PermissionDenied("The portal scans this cluster itself, so only its administrator may post a dump.")


def _body(request: Request) -> bytes:
    length = request.headers.get("Content-Length", "")
    if length.isdecimal() and int(length[:20]) > settings.UPLOAD_BYTES:
        raise _TooLarge(f"This is past the limit of {settings.UPLOAD_BYTES // 2**20} MiB. Send the dump gzipped.")
    body: bytes = request.stream.read() if request.stream else b""
    if not (body.startswith(b"\x1f\x8b") or b"{" in body[:64]):
        raise ParseError("The body must be what `claimwatch dump` wrote, sent as it is and with a Content-Length.")
    return body
