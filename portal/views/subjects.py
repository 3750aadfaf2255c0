from collections.abc import Iterable
from typing import Any

from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render

from audit.grants import Capability
from audit.models import Grant
from claims.refs import Ref
from portal import finding_queries, queries
from portal.finding_queries import WORST_FIRST
from portal.views.matrix import shows_enforced, writing
from portal.views.visit import Visit, cluster_page

_MOST_GRANTS_EXPLAINED = 200
_MOST_WORKLOADS = 20


def _routes(visit: Visit, grants: Iterable[Grant]) -> list[dict[str, Any]]:
    """Each binding once, with all its rules that these grants rest on."""
    routes: dict[tuple[Ref, str | None], dict[str, Any]] = {}
    for entry in (entry for grant in grants for entry in queries.visible_via(visit.user, grant.cluster_id, grant.via)):
        route = routes.setdefault((Ref.from_json(entry["binding"]), entry["through_group"]), entry | {"rules": []})
        route["rules"] += [rule for rule in entry["rules"] if rule not in route["rules"]]
    return list(routes.values())


@cluster_page("matrix", looks_back=True)
def subject_detail(visit: Visit, key: str) -> HttpResponse:
    holder = get_object_or_404(queries.holders(visit.user, visit.cluster, visit.at), key=key)
    grants = queries.grants(visit.user, visit.cluster, visit.at).filter(subject_key=key)
    held = set(grants.values_list("capability", flat=True).distinct())
    # Either of these is the status right, put to use.
    implied = {Capability.CLAIM_STATUS} if held & {Capability.DEVICE_STATUS, Capability.BINDING} else set()
    page = visit.page(grants.order_by("capability", "driver", "namespace", "pk"))
    findings = (
        finding_queries.findings(visit.user, visit.at).open(visit.at).filter(cluster=visit.cluster, object_key=key)
    )
    return visit.render(
        "subject",
        holder=holder,
        abilities=[capability.meaning for capability in Capability if capability in held - implied],
        writes_status=Capability.CLAIM_STATUS in held,
        page=page,
        routes=_routes(visit, page),
        workloads=holder.workloads[:_MOST_WORKLOADS],
        more_workloads=max(len(holder.workloads) - _MOST_WORKLOADS, 0),
        findings=list(finding_queries.as_of(findings.order_by(*WORST_FIRST), visit.at)),
    )


@cluster_page("matrix", looks_back=True)
def why(visit: Visit, key: str) -> HttpResponse:
    """One cell of the matrix, explained: in a panel beside it, or as a page of its own."""
    holder = get_object_or_404(queries.holders(visit.user, visit.cluster, visit.at), key=key)
    if visit.param("capability") not in list(Capability):
        raise Http404
    capability, driver, enforced = Capability(visit.param("capability")), visit.param("driver"), shows_enforced(visit)
    by_status_alone = not enforced and capability in (Capability.DEVICE_STATUS, Capability.BINDING)
    wanted = writing(driver, enforced=enforced) if driver or by_status_alone else Q(capability=capability)
    rows = queries.grants(visit.user, visit.cluster, visit.at).filter(wanted, subject_key=key)
    grants = list(rows.order_by("namespace", "pk")[:_MOST_GRANTS_EXPLAINED])
    context = {
        "holder": holder,
        "capability": capability,
        "driver": driver,
        "by_status_alone": by_status_alone,
        "grants": grants,
        "cut_short": len(grants) == _MOST_GRANTS_EXPLAINED,
        "routes": _routes(visit, grants),
    }
    if visit.request.headers.get("HX-Request"):
        return render(visit.request, "portal/parts/why.html", context | {"cluster": visit.cluster, "visit": visit})
    return visit.render("why", 200, **context)
