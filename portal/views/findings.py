from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from audit.rules import RULES
from claims.refs import Ref
from claims.sightings import story_key
from portal import queries, timeline_queries
from portal.filters import FindingFilter
from portal.views.visit import Visit, cluster_page

WORST_FIRST = ("-severity_rank", "rule", "namespace", "name")
_COLUMNS = {"severity": WORST_FIRST, "rule": ("rule",), "object": ("namespace", "name"), "age": ("-first_seen",)}
_EPISODES_SHOWN = 10


@cluster_page("findings")
def finding_list(visit: Visit) -> HttpResponse:
    rows = queries.findings(visit.user).filter(cluster=visit.cluster)
    asked = FindingFilter(visit.request.GET, rows)
    sort, fields = visit.ordering(_COLUMNS)
    valid = asked.is_valid()
    return visit.render(
        "findings",
        status=200 if valid else 400,
        page=visit.page(asked.qs.order_by(*fields).defer("via", "related", "evidence") if valid else []),
        sort=sort,
        form=asked.form,
        chosen=asked.form.cleaned_data,
        filtered=any(value for name, value in asked.form.cleaned_data.items() if name != "status"),
        rules=RULES.values(),
        namespaces=rows.exclude(namespace="")
        .order_by("namespace")
        .values_list("namespace", flat=True)
        .distinct()[:200],
    )


@cluster_page("findings")
def finding_detail(visit: Visit, id: int) -> HttpResponse:
    rows = queries.findings(visit.user).filter(cluster=visit.cluster)
    finding = get_object_or_404(rows, pk=id)
    shown = queries.finding_json(visit.user, finding)
    in_paths = {Ref.from_json(entry[part]) for entry in shown["via"] for part in ("binding", "role")}
    claims = timeline_queries.claims(visit.user, visit.cluster)
    same_object = rows.filter(object_key=finding.object_key).exclude(pk=id)
    return visit.render(
        "finding",
        finding=finding,
        shown=shown,
        related=[ref for ref in map(Ref.from_json, shown["related"]) if ref not in in_paths],
        holder=queries.holders(visit.user, visit.cluster).filter(key=finding.object_key).first(),
        claim=claims.filter(story=story_key(finding.kind, finding.namespace, finding.name)).order_by("since").last(),
        episodes=same_object.filter(fingerprint=finding.fingerprint).order_by("-first_seen")[:_EPISODES_SHOWN],
        siblings=same_object.open().exclude(fingerprint=finding.fingerprint).order_by(*WORST_FIRST),
    )


@cluster_page("rules")
def rule_list(visit: Visit) -> HttpResponse:
    rows = queries.findings(visit.user).open().filter(cluster=visit.cluster)
    counts = dict(rows.values_list("rule").annotate(Count("pk")))
    skipped = {entry["rule"]: entry["reason"] for entry in visit.scan.skipped_rules}
    rules = sorted(RULES.values(), key=lambda rule: -rule.severity.rank)
    return visit.render(
        "rules",
        rules=[(rule, counts.get(rule.id, 0), skipped.get(rule.id)) for rule in rules],
        ran=len(rules) - len(skipped),
    )
