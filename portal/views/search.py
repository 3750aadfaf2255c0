from django.http import HttpResponse

from portal import finding_queries, queries, timeline_queries
from portal.filters import ClaimFilter, DeviceFilter
from portal.finding_queries import WORST_FIRST
from portal.views.matrix import BROADEST_FIRST
from portal.views.visit import Visit, cluster_page


@cluster_page("search")
def search(visit: Visit) -> HttpResponse:
    if not (text := visit.param("q")):
        return visit.render("search")
    subjects = queries.holders(visit.user, visit.cluster).filter(
        queries.containing(text, "subject_namespace", "subject_name")
    )
    findings = finding_queries.findings(visit.user).open().filter(queries.mentioning(text), cluster=visit.cluster)
    claims = ClaimFilter({"q": text}, timeline_queries.claims(visit.user, visit.cluster)).qs
    devices = DeviceFilter({"q": text}, timeline_queries.devices(visit.user, visit.cluster)).qs
    return visit.render(
        "search",
        text=text,
        drivers=[driver for driver in visit.scan.drivers if text.lower() in driver.lower()],
        subjects=visit.page(subjects.order_by(*BROADEST_FIRST), "subjects", size=20),
        claims=visit.page(claims.order_by("-since", "pk"), "claims", size=10),
        devices=visit.page(devices.order_by("driver", "pool", "name"), "devices", size=10),
        findings=visit.page(findings.order_by(*WORST_FIRST), "findings", size=20),
    )
