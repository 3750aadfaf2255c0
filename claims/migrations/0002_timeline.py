import django.db.models.deletion
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    dependencies = [
        ("claims", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="claims.cluster",
                    ),
                ),
                (
                    "versions",
                    models.JSONField(default=dict, help_text="for each kind, the resourceVersion to go on from"),
                ),
                ("since", models.DateTimeField(null=True)),
                ("until", models.DateTimeField(null=True)),
                ("error", claims.fields.AnyTextField(blank=True)),
                ("log_since", models.DateTimeField(null=True)),
                ("log_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ClaimEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("time", models.DateTimeField()),
                (
                    "after",
                    models.DateTimeField(
                        help_text="where `time` is only when it was noticed: the earliest it can be", null=True
                    ),
                ),
                ("exact", models.BooleanField()),
                ("until", models.DateTimeField(help_text="the end of a gap", null=True)),
                ("step", models.PositiveIntegerField(help_text="orders one object's events that share a time")),
                ("event", models.CharField(max_length=16)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", claims.fields.AnyTextField(blank=True, help_text="for a Namespace, its own name")),
                ("name", claims.fields.AnyTextField(blank=True)),
                ("uid", claims.fields.AnyTextField(blank=True)),
                ("admin_access", models.BooleanField(null=True)),
                ("actor", claims.fields.AnyTextField(blank=True)),
                ("as_user", claims.fields.AnyTextField(blank=True)),
                ("actor_inferred", models.BooleanField()),
                ("devices", claims.fields.AnyJSONField()),
                ("detail", claims.fields.AnyTextField(blank=True)),
                ("source", models.CharField(max_length=16)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(fields=["cluster", "time"], name="event_by_time"),
                    models.Index(
                        condition=models.Q(("admin_access", False), _negated=True),
                        fields=["cluster", "time"],
                        name="event_not_ordinary",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="claimevent_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Device",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("driver", claims.fields.AnyTextField()),
                ("pool", claims.fields.AnyTextField()),
                ("name", claims.fields.AnyTextField()),
                ("node", claims.fields.AnyTextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("admin-access", "Under admin access"),
                            ("tainted", "Tainted"),
                            ("shared", "Shared"),
                            ("allocated", "Allocated"),
                            ("free", "Free"),
                            ("unknown", "Unknown"),
                        ],
                        max_length=16,
                    ),
                ),
                ("taints", claims.fields.AnyJSONField()),
                ("claims", claims.fields.AnyJSONField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("valid_to__isnull", False)),
                        fields=["cluster", "valid_to"],
                        name="device_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="device_open"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Exposure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("device_key", models.CharField(max_length=32)),
                ("driver", claims.fields.AnyTextField()),
                ("pool", claims.fields.AnyTextField()),
                ("device", claims.fields.AnyTextField()),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(null=True)),
                ("exact", models.BooleanField(help_text="false where either end was only noticed later")),
                ("claim_key", models.CharField(max_length=32)),
                ("namespace", claims.fields.AnyTextField()),
                ("name", claims.fields.AnyTextField()),
                ("tenant_story", models.CharField(max_length=32)),
                ("tenant_key", models.CharField(max_length=32)),
                ("tenant_namespace", claims.fields.AnyTextField()),
                ("tenant_name", claims.fields.AnyTextField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(fields=["cluster", "start"], name="exposure_by_time"),
                    models.Index(fields=["cluster", "tenant_story"], name="exposure_by_tenant"),
                    models.Index(fields=["cluster", "device_key"], name="exposure_by_device"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="exposure_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Holding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("device_key", models.CharField(max_length=32)),
                ("driver", claims.fields.AnyTextField()),
                ("pool", claims.fields.AnyTextField()),
                ("device", claims.fields.AnyTextField()),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(null=True)),
                ("exact", models.BooleanField(help_text="false where either end was only noticed later")),
                ("claim_key", models.CharField(max_length=32)),
                ("namespace", claims.fields.AnyTextField()),
                ("name", claims.fields.AnyTextField()),
                ("admin_access", models.BooleanField()),
                ("node", claims.fields.AnyTextField(blank=True)),
                ("workload", claims.fields.AnyTextField(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(fields=["cluster", "device_key", "admin_access"], name="holding_by_device"),
                    models.Index(
                        condition=models.Q(("admin_access", True)), fields=["cluster", "start"], name="holding_admin"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="holding_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="StatusWrite",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("namespace", claims.fields.AnyTextField()),
                ("user", claims.fields.AnyTextField()),
                ("verb", models.CharField(max_length=16)),
                ("part", models.CharField(max_length=16)),
                ("driver", claims.fields.AnyTextField(blank=True)),
                ("writes", models.PositiveIntegerField()),
                ("first", models.DateTimeField()),
                ("last", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="statuswrite_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredSighting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("body", models.TextField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="storedsighting_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Tracked",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "story",
                    models.CharField(
                        help_text="the key of the object's name; objects of one name share it", max_length=32
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", claims.fields.AnyTextField()),
                ("name", claims.fields.AnyTextField()),
                ("uid", claims.fields.AnyTextField()),
                ("admin_access", models.BooleanField(help_text="for a namespace: whether it has the label")),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("allocated", "Allocated"), ("deleted", "Deleted")],
                        max_length=16,
                    ),
                ),
                ("since", models.DateTimeField(help_text="when a claim was created, or a namespace last labelled")),
                ("since_exact", models.BooleanField()),
                ("by", claims.fields.AnyTextField(blank=True)),
                ("last_seen", models.DateTimeField()),
                ("only_in_log", models.BooleanField()),
                ("look", models.CharField(help_text="a digest of its last known state", max_length=32)),
                ("pod", claims.fields.AnyTextField(blank=True)),
                ("workload", claims.fields.AnyJSONField(null=True)),
                ("template", claims.fields.AnyTextField(blank=True)),
                ("why_pending", claims.fields.AnyTextField(blank=True, db_default="")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="claims.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "deleted"), _negated=True),
                        fields=["cluster", "kind"],
                        name="tracked_living",
                    ),
                    models.Index(fields=["cluster", "kind", "since"], name="tracked_by_time"),
                    models.Index(fields=["cluster", "key"], name="tracked_by_key"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("story"), models.F("key"), name="tracked_once"
                    )
                ],
            },
        ),
    ]
