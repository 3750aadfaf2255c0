"""Keeps a table that is worked out from sightings equal to what they now give."""

from collections.abc import Iterable
from typing import Any

from django.db import connection, models

from claims.bulk import adapted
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
    if not rows:
        return
    names = list(rows[0])
    quote = connection.ops.quote_name
    statement = (
        f"INSERT INTO {quote(model._meta.db_table)} (cluster_id, {', '.join(map(quote, names))}) "
        f"VALUES ({int(cluster_id)}{', %s' * len(names)}) ON CONFLICT (cluster_id, story, {quote('key')}) "
        f"DO UPDATE SET {', '.join(f'{quote(name)} = excluded.{quote(name)}' for name in names)}"
    )
    columns = [adapted(model._meta.get_field(name), [row[name] for row in rows]) for name in names]
    with connection.cursor() as cursor:
        cursor.executemany(statement, list(zip(*columns, strict=True)))
