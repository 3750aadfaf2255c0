from typing import Any, cast

from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound, PermissionDenied, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from audit.models import Finding, Grant
from audit.rules import RULES
from audit.wording import blind_spot
from claims.models import Cluster, Scan
from claims.state import Enforcement
from portal import jobs, queries
from portal.api import pagination, shapes
from portal.filters import FindingFilter, GrantFilter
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

    def page_of(self, rows: Any) -> list[Any]:
        return list(self.paginate_queryset(rows) or ())

    def answer_list(self, items: list[dict[str, Any]]) -> Response:
        return self.get_paginated_response(self.get_serializer(items, many=True).data)

    def answer(self, item: dict[str, Any]) -> Response:
        return Response(self.get_serializer(item).data)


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
        tallies = queries.open_by_severity(self.user, clusters)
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
        rows = self.filter_queryset(queries.findings(self.user))
        if slug := request.query_params.get("cluster"):
            queries.cluster_or_404(self.user, slug)  # an empty list would read as a clean cluster
        return self.answer_list([queries.finding_json(self.user, finding) for finding in self.page_of(rows)])

    def retrieve(self, request: Request, id: int) -> Response:
        """One finding, open or not."""
        if not (finding := queries.findings(self.user).filter(pk=id).first()):
            raise NotFound
        return self.answer(queries.finding_json(self.user, finding))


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
        shown = [grant.as_json() | {"via": queries.visible_via(self.user, cluster.pk, grant.via)} for grant in grants]
        page = self.get_paginated_response(shown).data
        about = {"drivers": scan.drivers if scan else [], "note": blind_spot(scan.platform if scan else "")}
        return self.answer(scan_summary(scan) | about | page)
