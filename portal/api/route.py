"""What every route has in common: its caller, its cluster, its filters and its pages."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, cast

from django.http import StreamingHttpResponse
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.exceptions import PermissionDenied, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from claims.fields import storable
from claims.models import Cluster, Scan
from claims.state import Enforcement
from portal import queries
from portal.inputs.fields import Input
from portal.models import User


class Route(GenericViewSet[Any]):
    """`queryset` only tells the schema the model. Rows come from `queries`, which applies the caller's scope."""

    filter_backends = [DjangoFilterBackend]
    filterset_class: Any = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        if request.query_params.get("format", "json") != "json" and not force:
            raise ValidationError({"format": ["This route gives only JSON."]})
        return super().perform_content_negotiation(request, force)

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    @cached_property
    def cluster(self) -> Cluster:
        return queries.cluster_or_404(self.user, self.kwargs["slug"])

    @cached_property
    def asked(self) -> dict[str, Any]:
        """The values of the filters, for those that the route applies itself."""
        asked = self.filterset_class(self.request.query_params, self.queryset)
        if not asked.is_valid():
            raise ValidationError(asked.errors)
        return dict(asked.form.cleaned_data)

    def asked_clusters(self) -> list[Cluster]:
        """An unknown one is a 404, because an empty list would read as a clean cluster."""
        slug = self.request.query_params.get("cluster")
        return [queries.cluster_or_404(self.user, storable(slug))] if slug else list(queries.clusters(self.user))

    def require_writer(self) -> None:
        if not self.user.scope.writing.reaches:
            raise PermissionDenied("This needs the auditor role, and a token that is not read-only.")

    def written(self, form: type[Input], changing: Any = None, **context: Any) -> Any:
        self.require_writer()
        given = form(
            changing, data=self.request.data, partial=changing is not None, context={"user": self.user, **context}
        )
        given.is_valid(raise_exception=True)
        given.save()
        return given

    def page_of(self, rows: Any) -> list[Any]:
        return list(self.paginate_queryset(rows) or ())

    def answer_list(self, items: list[dict[str, Any]]) -> Response:
        return self.get_paginated_response(self.get_serializer(items, many=True).data)

    def answer_page(self, items: list[dict[str, Any]], at: datetime | None = None, **more: Any) -> Response:
        """With what the scan of that time saw, or the last."""
        scan = queries.scan_at(self.user, self.cluster, at)
        return self.answer(scan_summary(scan) | more | self.get_paginated_response(items).data)

    def answer(self, item: Any) -> Response:
        return Response(self.get_serializer(item).data)


class Download(Route):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Whatever the caller accepts: only an error is rendered."""
        return super().perform_content_negotiation(request, force=True)

    def download(self, pieces: Iterable[str], name: str, media_type: str) -> StreamingHttpResponse:
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingHttpResponse(_in_chunks(pieces), content_type=f"{media_type}; charset=utf-8", headers=headers)


def _in_chunks(pieces: Iterable[str]) -> Iterator[bytes]:
    """A server makes a system call for each."""
    chunk = b""
    for piece in pieces:
        if len(chunk := chunk + piece.encode()) >= 2**15:
            yield chunk
            chunk = b""
    yield chunk


def scan_summary(scan: Scan | None) -> dict[str, Any]:
    if not scan:
        return {"enforcement": Enforcement.UNKNOWN.value, "coverage": {}, "as_of": None}
    return {"enforcement": scan.enforcement, "coverage": scan.coverage, "as_of": scan.taken_at}
