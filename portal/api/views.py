from collections.abc import Iterable, Iterator
from typing import Any, cast

from django.http import StreamingHttpResponse
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound, PermissionDenied, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from audit.models import Finding, Grant
from audit.rules import RULES
from audit.wording import blind_spot
from claims.fields import storable
from claims.models import Cluster, Scan
from claims.state import Enforcement
from claims.times import rfc_3339
from portal import finding_queries, jobs, queries
from portal.api import pagination, shapes
from portal.filters import FindingFilter, GrantFilter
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

    @property
    def cluster(self) -> Cluster:
        return queries.cluster_or_404(self.user, self.kwargs["slug"])

    def asked(self, name: str) -> Any:
        """The value of a filter that the route applies itself."""
        asked = self.filterset_class(self.request.query_params, self.queryset)
        if not asked.is_valid():
            raise ValidationError(asked.errors)
        return asked.form.cleaned_data[name]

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

    def answer_page(self, cluster: Cluster, items: list[dict[str, Any]], **more: Any) -> Response:
        """With what the last scan saw."""
        return self.answer(scan_summary(cluster.last_scan) | more | self.get_paginated_response(items).data)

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


class Clusters(Route):
    queryset = Cluster.objects.none()
    serializer_class = shapes.Cluster
    pagination_class = pagination.BySlug

    def list(self, request: Request) -> Response:
        """The clusters that the caller may see."""
        return self.answer_list(self._describe(self.page_of(queries.clusters(self.user))))

    def retrieve(self, request: Request, slug: str) -> Response:
        """One cluster: how fresh and how complete its data is, and its open findings."""
        return self.answer(self._describe([self.cluster])[0])

    def _describe(self, clusters: Any) -> Any:
        tallies = finding_queries.open_by_severity(self.user, clusters)
        return [_cluster_json(self.user, cluster) | {"open_findings": tallies[cluster.pk]} for cluster in clusters]


def scan_summary(scan: Scan | None) -> dict[str, Any]:
    if not scan:
        return {"enforcement": Enforcement.UNKNOWN.value, "coverage": {}, "as_of": None}
    return {"enforcement": scan.enforcement, "coverage": scan.coverage, "as_of": scan.taken_at}


def _cluster_json(user: User, cluster: Cluster) -> dict[str, Any]:
    scan = cluster.last_scan
    return scan_summary(scan) | {
        "slug": cluster.slug,
        "demo": cluster.demo,
        "live": cluster.is_live,
        "version": (scan and scan.version) or None,
        "last_scan": scan and scan.finished_at,
        "stale": cluster.stale,
        "scanning": cluster.scan_due,
        "error": cluster.last_failure and queries.scan_json(user, cluster.last_failure)["error"],
    }


class Findings(Route):
    queryset = Finding.objects.none()
    serializer_class = shapes.Finding
    filterset_class = FindingFilter

    def list(self, request: Request) -> Response:
        """Findings, oldest first. One that is resolved and comes back has a new id and the same fingerprint."""
        at = self.asked("at")
        for cluster in self.asked_clusters() if at or request.query_params.get("cluster") else ():
            if at and cluster.pruned_before and at < cluster.pruned_before:
                raise ValidationError({"at": [f"History of {cluster} is kept from {rfc_3339(cluster.pruned_before)}."]})
        rows = finding_queries.as_of(self.page_of(self.filter_queryset(finding_queries.findings(self.user, at))), at)
        return self.answer_list([finding_queries.finding_json(self.user, finding) for finding in rows])

    def retrieve(self, request: Request, id: int) -> Response:
        """One finding, open or not."""
        if not (finding := next(finding_queries.as_of(finding_queries.findings(self.user).filter(pk=id)), None)):
            raise NotFound
        return self.answer(finding_queries.finding_json(self.user, finding))


class Rules(Route):
    serializer_class = shapes.Rule
    pagination_class = pagination.ByOffset
    filter_backends = []

    def list(self, request: Request) -> Response:
        """The rule catalogue."""
        return self.answer_list(self.page_of([rule.as_json() for rule in RULES.values()]))


class Snapshots(Route):
    queryset = Scan.objects.none()
    serializer_class = shapes.Snapshot
    pagination_class = pagination.NewestFirst

    def list(self, request: Request, slug: str) -> Response:
        """The scans that have ended, newest first, with their coverage."""
        scans = self.page_of(queries.scans(self.user, self.cluster))
        return self.answer_list([queries.scan_json(self.user, scan) for scan in scans])

    @extend_schema(request=None, responses={202: shapes.Detail, 403: shapes.Detail, 409: shapes.Detail})
    def create(self, request: Request, slug: str) -> Response:
        """Start a scan. It has ended when the cluster's `scanning` is false."""
        cluster = self.cluster
        if not self.user.scope.may_scan(cluster.pk):
            raise PermissionDenied("Starting a scan needs the right to write, for the whole cluster.")
        if not cluster.is_live:
            return Response({"detail": "This cluster has only imports; there is nothing to scan."}, status=409)
        jobs.request_scan(cluster)
        return Response({"detail": "A scan will start."}, status=202)


class Matrix(Route):
    queryset = Grant.objects.none()
    serializer_class = shapes.Matrix
    filterset_class = GrantFilter

    @extend_schema(filters=True, parameters=pagination.PARAMETERS)
    def show(self, request: Request, slug: str) -> Response:
        """Grants, as they hold from 1.36. Unless `enforcement` is `on`, `claim-status` may reach every driver."""
        cluster, at = self.cluster, self.asked("at")
        scan = queries.scan_at(self.user, cluster, at)
        grants = self.page_of(self.filter_queryset(queries.grants(self.user, cluster, at)))
        shown = [queries.grant_json(self.user, grant) for grant in grants]
        page = self.get_paginated_response(shown).data
        about = {"drivers": scan.drivers if scan else [], "note": blind_spot(scan.platform if scan else "")}
        return self.answer(scan_summary(scan) | about | page)
