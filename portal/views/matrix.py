from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page
from django.db.models import Count, Q
from django.http import HttpResponse

from audit.cells import Column, Reach, reaches
from audit.escalation.chains import GOALS
from audit.grants import Capability
from audit.matrix import FOLDED
from audit.models import Holder, HolderQuerySet
from claims.state import Enforcement
from portal import advice_queries, queries
from portal.views.visit import Visit, cluster_page

_FEW_DRIVERS = 6
_MOST_DRIVERS = 24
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
    return count_holders(queries.holders_of(visit.user, visit.cluster, writing("*", enforced=enforced), visit.at))


def count_holders(holders: HolderQuerySet) -> dict[str, int]:
    folded = Q(standing__in=FOLDED)
    return holders.aggregate(shown=Count("pk", filter=~folded), folded=Count("pk", filter=folded))


def status_columns(drivers: list[str]) -> list[Column]:
    by_driver = [Column(Capability.DEVICE_STATUS, name) for name in drivers]
    others = [Column(Capability.BINDING), Column(Capability.SLICES)]
    # Behind many drivers, these two would be out of sight.
    return others + by_driver if len(drivers) > _FEW_DRIVERS else by_driver + others


def _drivers_for(known: list[str], grants: Iterable[list[dict[str, Any]]]) -> list[str]:
    """A column for each driver that a row of this page names. The rest look alike, so a few stand for them."""
    named = list(dict.fromkeys(g["driver"] for held in grants for g in held if g["driver"] in known))[:_MOST_DRIVERS]
    others = [name for name in known if name not in named]
    return [*sorted(named + others[: max(_FEW_DRIVERS - len(named), 0)]), "*"]


def table(visit: Visit, holders: HolderQuerySet, columns: list[Column] | None, *, enforced: bool) -> dict[str, Any]:
    """The context of parts/matrix_tables.html. Without `columns`, the drivers follow from the rows."""
    sort, fields = visit.ordering(_SORTS)
    holders = holders.order_by(*fields).defer("workloads", "driver_evidence")
    shown = visit.page(queries.unfolded(holders))
    folded = visit.page(holders.filter(standing__in=FOLDED), "folded", size=25)
    grants = queries.grants_by_subject(visit.user, visit.cluster, [*shown, *folded], visit.at)
    drivers_left_out = 0
    if not columns:
        drivers = _drivers_for(visit.scan.drivers, (grants[holder.key] for holder in [*shown, *folded]))
        columns, drivers_left_out = status_columns(drivers), len(set(visit.scan.drivers) - set(drivers))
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

    return {
        "sort": sort,
        "drivers_left_out": drivers_left_out,
        "drivers_first": bool(columns[0].driver),
        "enforced": enforced,
        "columns": [(c, "Every driver" if c.driver == "*" else c.driver or _TITLES[c.capability]) for c in columns],
        "driver_columns": sum(bool(column.driver) for column in columns),
        "page": shown,
        "rows": rows(shown),
        "folded_page": folded,
        "folded_rows": rows(folded),
    }


def _indirect(visit: Visit) -> HttpResponse:
    rows = advice_queries.escalations(visit.user, visit.cluster, visit.at)
    matching = rows.filter(queries.containing(visit.param("q"), "subject_namespace", "subject_name"))
    page = visit.page(matching.order_by("expected", "subject_namespace", "subject_name", "pk"))
    chains = [{chain["capability"]: chain for chain in advice_queries.chains_json(visit.user, row)} for row in page]
    return visit.render(
        "indirect",
        crossing=rows.filter(expected=False).count(),
        goals=GOALS,
        page=page,
        rows=[(row, list(map(its.get, GOALS))) for row, its in zip(page, chains, strict=True)],
    )


@cluster_page("matrix", looks_back=True)
def matrix(visit: Visit) -> HttpResponse:
    if visit.param("view") == "indirect":
        return _indirect(visit)
    enforced, driver = shows_enforced(visit), visit.param("driver")
    about_namespaces = visit.param("view") == "admin"
    columns: list[Column] | None
    if about_namespaces:
        columns = [Column(capability) for capability in _NAMESPACE_CAPABILITIES]
        only_creators = visit.param("capability") == Capability.ADMIN_ACCESS
        wanted = Q(capability=Capability.ADMIN_ACCESS) if only_creators else Q(capability__in=_NAMESPACE_CAPABILITIES)
        creators = queries.holders_of(visit.user, visit.cluster, Q(capability=Capability.ADMIN_ACCESS), visit.at)
        answer = count_holders(creators)
    else:
        columns = status_columns([driver]) if driver and driver != "*" else None
        wanted = writing(driver, enforced=enforced) if driver else ~Q(capability__in=_NAMESPACE_CAPABILITIES)
        answer = every_driver_writers(visit, enforced=enforced)
    holders = queries.holders_of(visit.user, visit.cluster, wanted, visit.at)
    if text := visit.param("q"):
        holders = holders.filter(queries.containing(text, "subject_namespace", "subject_name"))
    return visit.render(
        "matrix",
        about_namespaces=about_namespaces,
        answer=answer,
        filtered=bool(text or driver or visit.param("capability")),
        **table(visit, holders, columns, enforced=enforced),
    )
