"""Keeps a table that is worked out from sightings equal to what they now give."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import msgspec
from django.db import connection, models

from claims.fields import storable
from claims.history import Columns, batches
from claims.models import Derived
from claims.refs import digest


def sync_rows(model: type[Derived], cluster_id: int, existing: models.QuerySet[Any], wanted: Iterable[Columns]) -> int:
    """Rows keep their ids while their key stays. Returns how many are new."""
    stored = {(story, key): (pk, old) for story, key, pk, old in existing.values_list("story", "key", "pk", "digest")}
    changed, new = [], 0
    for columns in wanted:
        pk, old = stored.pop((columns["story"], columns["key"]), (None, None))
        if (fresh := digest(columns)) != old:
            changed.append(columns | {"digest": fresh})
            new += pk is None
    for batch in batches([pk for pk, _ in stored.values()]):
        model._default_manager.filter(pk__in=batch).delete()
    upsert(model, cluster_id, changed)
    return new


def upsert(model: type[Derived], cluster_id: int, rows: list[Columns]) -> None:
    """By hand, because `bulk_create` spends several times the database's time on making model instances."""
    if not rows:
        return
    names = list(rows[0])
    quote, adapters = connection.ops.quote_name, [_adapter(model._meta.get_field(name)) for name in names]
    statement = (
        f"INSERT INTO {quote(model._meta.db_table)} (cluster_id, {', '.join(map(quote, names))}) "
        f"VALUES (%s{', %s' * len(names)}) ON CONFLICT (cluster_id, story, {quote('key')}) "
        f"DO UPDATE SET {', '.join(f'{quote(name)} = excluded.{quote(name)}' for name in names)}"
    )
    values = [[cluster_id, *(adapt(row[name]) for name, adapt in zip(names, adapters, strict=True))] for row in rows]
    with connection.cursor() as cursor:
        cursor.executemany(statement, values)


def _adapter(field: object) -> Callable[[Any], Any]:
    if isinstance(field, models.JSONField):
        return lambda value: None if value is None else msgspec.json.encode(storable(value)).decode()
    if isinstance(field, models.DateTimeField):
        adapt: Callable[[datetime | None], Any] = connection.ops.adapt_datetimefield_value
        return adapt
    if isinstance(field, models.TextField):
        return storable
    return str if isinstance(field, models.CharField) else lambda value: value
