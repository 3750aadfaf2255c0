from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page
from django.db.models import Count, Q
from django.http import HttpResponse

from audit.cells import Column, Reach, reaches
from audit.grants import Capability
from audit.matrix import FOLDED
from audit.models import Holder, HolderQuerySet
from claims.state import Enforcement
from portal import queries
from portal.views.visit import Visit, cluster_page

_MOST_DRIVER_COLUMNS = 12
_NAMESPACE_CAPABILITIES = (Capability.ADMIN_ACCESS, Capability.ADMIN_USE, Capability.LABEL_NAMESPACE)
_TITLES = {
    Capability.BINDING: "Allocate",
    Capability.SLICES: "Publish slices",
    Capability.ADMIN_ACCESS: "Create admin claims",
    Capability.ADMIN_USE: "Use admin claims",
    Capability.LABEL_NAMESPACE: "Label namespaces",
}
BROADEST_FIRST = ("-breadth", "subject_namespace", "subject_name")
_SORTS = {"reach": BROADEST_FIRST, "subject": ("subject_namespace", "subject_name")}


@dataclass(frozen=True)
class Row:
    holder: Holder
    cells: list[tuple[Column, list[Reach]]]
    refused: bool  # it may write status, and from 1.36 no part of it


def shows_enforced(visit: Visit) -> bool:
    """A page starts with what is true today. Where that is not known, it starts with the 1.36 answer."""
    mode = visit.param("mode")
    return visit.enforced or mode == "1.36" or (mode != "today" and visit.scan.enforcement != Enforcement.OFF)


def writing(driver: str, *, enforced: bool) -> Q:
    """The grants that reach a driver's device status."""
    if enforced:
        return Q(capability=Capability.DEVICE_STATUS, driver__in=(driver, "*"))
    return Q(capability=Capability.CLAIM_STATUS)


def every_driver_writers(visit: Visit, *, enforced: bool) -> dict[str, int]:
    return count_holders(queries.holders_of(visit.user, visit.cluster, writing("*", enforced=enforced)))


def count_holders(holders: HolderQuerySet) -> dict[str, int]:
    folded = Q(standing__in=FOLDED)
    return holders.aggregate(shown=Count("pk", filter=~folded), folded=Count("pk", filter=folded))


def table(visit: Visit, holders: HolderQuerySet, columns: list[Column], *, enforced: bool) -> dict[str, Any]:
    """The context of parts/matrix_tables.html: the subjects that need a look, then the folded ones."""
    sort, fields = visit.ordering(_SORTS)
    holders = holders.order_by(*fields).defer("workloads", "driver_evidence")
    shown = visit.page(queries.unfolded(holders))
    folded = visit.page(holders.filter(standing__in=FOLDED), "folded", size=25)
    grants = queries.grants_by_subject(visit.user, visit.cluster, [*shown, *folded])
    about_status = any(column.driver for column in columns)

    def rows(page: Page[Holder]) -> list[Row]:
        found = []
        for holder in page:
            held = {grant["capability"] for grant in grants[holder.key]}
            refused = Capability.CLAIM_STATUS in held and held.isdisjoint(
                (Capability.DEVICE_STATUS, Capability.BINDING)
            )
            cells = [(column, reaches(column.grants(grants[holder.key], enforced=enforced))) for column in columns]
            found.append(Row(holder, cells, refused and about_status))
        return found

    any_driver = "Any other driver" if sum(bool(column.driver) for column in columns) > 1 else "Any driver"
    return {
        "sort": sort,
        "enforced": enforced,
        "columns": [(c, any_driver if c.driver == "*" else c.driver or _TITLES[c.capability]) for c in columns],
        "driver_columns": sum(bool(column.driver) for column in columns),
        "page": shown,
        "rows": rows(shown),
        "folded_page": folded,
        "folded_rows": rows(folded),
    }


@cluster_page("matrix")
def matrix(visit: Visit) -> HttpResponse:
    enforced, driver = shows_enforced(visit), visit.param("driver")
    about_namespaces = visit.param("view") == "admin"
    drivers = visit.scan.drivers[:_MOST_DRIVER_COLUMNS]
    if about_namespaces:
        columns = [Column(capability) for capability in _NAMESPACE_CAPABILITIES]
        only_creators = visit.param("capability") == Capability.ADMIN_ACCESS
        wanted = Q(capability=Capability.ADMIN_ACCESS) if only_creators else Q(capability__in=_NAMESPACE_CAPABILITIES)
        creators = queries.holders_of(visit.user, visit.cluster, Q(capability=Capability.ADMIN_ACCESS))
        answer = count_holders(creators)
    else:
        # With columns left out, a last one for "any other driver" would be wrong about them.
        every_column = [*drivers, "*"] if drivers == visit.scan.drivers else drivers
        shown = [driver] if driver and driver != "*" else every_column
        columns = [Column(Capability.DEVICE_STATUS, name) for name in shown]
        columns += [Column(Capability.BINDING), Column(Capability.SLICES)]
        wanted = writing(driver, enforced=enforced) if driver else ~Q(capability__in=_NAMESPACE_CAPABILITIES)
        answer = every_driver_writers(visit, enforced=enforced)
    holders = queries.holders_of(visit.user, visit.cluster, wanted)
    if text := visit.param("q"):
        holders = holders.filter(queries.containing(text, "subject_namespace", "subject_name"))
    return visit.render(
        "matrix",
        about_namespaces=about_namespaces,
        answer=answer,
        filtered=bool(text or driver or visit.param("capability")),
        drivers_left_out=0 if driver or about_namespaces else len(visit.scan.drivers) - len(drivers),
        **table(visit, holders, columns, enforced=enforced),
    )
