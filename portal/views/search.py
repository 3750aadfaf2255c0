from django.http import HttpResponse

from portal import queries
from portal.views.findings import WORST_FIRST
from portal.views.matrix import BROADEST_FIRST
from portal.views.visit import Visit, cluster_page


@cluster_page("search")
def search(visit: Visit) -> HttpResponse:
    if not (text := visit.param("q")):
        return visit.render("search")
    subjects = queries.holders(visit.user, visit.cluster).filter(
        queries.containing(text, "subject_namespace", "subject_name")
    )
    findings = queries.findings(visit.user).open().filter(queries.mentioning(text), cluster=visit.cluster)
    return visit.render(
        "search",
        text=text,
        drivers=[driver for driver in visit.scan.drivers if text.lower() in driver.lower()],
        subjects=visit.page(subjects.order_by(*BROADEST_FIRST), "subjects", size=20),
        findings=visit.page(findings.order_by(*WORST_FIRST), "findings", size=20),
    )
