"""The filters of findings and grants, the same in a page's URL and in a route's."""

import re
from datetime import datetime
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import QuerySet

from audit.findings import Severity
from audit.grants import Capability
from audit.models import Finding, Grant
from audit.rules import RULES
from claims.times import parse_time
from portal.queries import mentioning, subject_called

FINDING_STATUSES = [(status, status) for status in ("open", "waived", "resolved")]


def _choices(values: Any) -> list[tuple[str, str]]:
    return [(str(value), str(value)) for value in values]


class _TimeField(forms.Field):
    def to_python(self, value: Any) -> datetime | None:
        try:
            # The + of an offset arrives as a space unless the caller escaped it.
            return parse_time(re.sub(r"(?<=:\d\d|\d\d\d) (?=\d\d:\d\d$)", "+", value)) if value else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class TimeFilter(filters.IsoDateTimeFilter):  # type: ignore[misc]
    field_class = _TimeField


class FindingFilter(filters.FilterSet):  # type: ignore[misc]
    cluster = filters.CharFilter("cluster__slug", help_text="A cluster's slug.")
    rule = filters.MultipleChoiceFilter(choices=_choices(RULES), distinct=False, help_text="May be repeated.")
    severity = filters.MultipleChoiceFilter(
        choices=_choices(reversed(Severity)), distinct=False, help_text="Exactly this one. May be repeated."
    )
    status = filters.ChoiceFilter(
        choices=[*FINDING_STATUSES, ("all", "all")], method="by_status", help_text="The default is `open`."
    )
    namespace = filters.CharFilter(max_length=253, help_text="The namespace of the finding's object.")
    since = TimeFilter("first_seen", lookup_expr="gte", help_text="First seen at or after this time.")
    q = filters.CharFilter(
        method="search", max_length=500, help_text="Text in the object's name, the rule or the message."
    )

    class Meta:
        model = Finding
        fields: list[str] = []

    def __init__(self, data: Any = None, *args: Any, **kwargs: Any) -> None:
        if data is not None:
            data = data.copy()
            # A form's "any" choice is an empty value.
            for name in ("rule", "severity"):
                data.setlist(name, [value for values in data.getlist(name) for value in values.split(",") if value])
            data["status"] = data.get("status") or "open"
        super().__init__(data, *args, **kwargs)

    def by_status(self, rows: QuerySet[Finding], name: str, status: str) -> QuerySet[Finding]:
        if status == "all":
            return rows
        return rows.none() if status == "waived" else rows.filter(resolved_at__isnull=status == "open")

    def search(self, rows: QuerySet[Finding], name: str, text: str) -> QuerySet[Finding]:
        return rows.filter(mentioning(text))


class GrantFilter(filters.FilterSet):  # type: ignore[misc]
    driver = filters.CharFilter(method="by_driver", help_text="Device status of this driver, or of every driver.")
    capability = filters.ChoiceFilter(choices=_choices(Capability))
    subject = filters.CharFilter(method="by_subject", help_text="A name, or a service account as `namespace/name`.")
    at = TimeFilter(method="already_applied", help_text="As of this time. The default is the last scan.")

    class Meta:
        model = Grant
        fields: list[str] = []

    def by_driver(self, rows: QuerySet[Grant], name: str, driver: str) -> QuerySet[Grant]:
        return rows.filter(driver__in=(driver, "*"))

    def by_subject(self, rows: QuerySet[Grant], name: str, text: str) -> QuerySet[Grant]:
        return rows.filter(subject_called(text))

    def already_applied(self, rows: QuerySet[Grant], name: str, time: datetime) -> QuerySet[Grant]:
        """The time chooses the scan as well as the rows, so the view applies it."""
        return rows
