"""Columns for text that came from a cluster. An RBAC subject may hold a NUL, and Postgres cannot."""

from typing import Any

from django.db import models


def storable(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\0", "\N{SYMBOL FOR NULL}")
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    return value


class AnyTextField(models.TextField):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))


class AnyJSONField(models.JSONField):
    def get_prep_value(self, value: Any) -> Any:
        return storable(super().get_prep_value(value))


class Start(models.Func):
    """Enough of a name to sort by. A whole one may be too long for an index."""

    template = "SUBSTR(%(expressions)s, 1, 253)"
    output_field = models.TextField()
