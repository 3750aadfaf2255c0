"""Writes many rows by hand, because `bulk_create` spends several times the database's time on model instances."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from django.db import connection, models

from claims.fields import storable


def insert(model: type[models.Model], rows: Sequence[dict[str, Any]]) -> None:
    """A column that a row lacks gets its default."""
    if not rows:
        return
    fields, quote = [field for field in model._meta.concrete_fields if not field.primary_key], connection.ops.quote_name
    target = f"{quote(model._meta.db_table)} ({', '.join(quote(str(field.column)) for field in fields)})"
    defaults = {field: field.get_default() for field in fields}
    columns = [adapted(field, [row.get(field.attname, usual) for row in rows]) for field, usual in defaults.items()]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for values in zip(*columns, strict=True):
                    copy.write_row(values)
        else:
            statement = f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(fields))})"
            cursor.executemany(statement, list(zip(*columns, strict=True)))


def _as_json(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return msgspec.json.encode(storable(value)).decode() if "\\u0000" in text else text


def adapted(field: object, values: list[Any]) -> Iterable[Any]:
    if isinstance(field, models.JSONField):
        return (None if value is None else _as_json(value) for value in values)
    if isinstance(field, models.DateTimeField):
        return map(cache(connection.ops.adapt_datetimefield_value), values)
    if isinstance(field, models.TextField) and "\0" in "".join(values):
        return map(storable, values)
    return map(str, values) if isinstance(field, models.CharField) else values
