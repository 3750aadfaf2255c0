import django.db.models.deletion
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("claims", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Finding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("fingerprint", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("rule", models.CharField(max_length=63)),
                ("severity", models.CharField(max_length=16)),
                ("severity_rank", models.PositiveSmallIntegerField()),
                ("object_key", models.CharField(max_length=32)),
                ("group", claims.fields.AnyTextField(blank=True)),
                ("kind", claims.fields.AnyTextField()),
                ("namespace", claims.fields.AnyTextField(blank=True)),
                ("name", claims.fields.AnyTextField()),
                ("message", claims.fields.AnyTextField()),
                ("remedy", claims.fields.AnyTextField()),
                ("evidence", claims.fields.AnyJSONField()),
                ("related", claims.fields.AnyJSONField()),
                ("via", claims.fields.AnyJSONField()),
                ("location", claims.fields.AnyJSONField(null=True)),
                ("first_seen", models.DateTimeField()),
                ("unseen_after", models.DateTimeField(null=True)),
                ("resolved_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="findings", to="claims.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("resolved_at", None)),
                        fields=["cluster", "-severity_rank"],
                        name="finding_worst",
                    ),
                    models.Index(fields=["cluster", "object_key"], name="finding_by_object"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"),
                        models.F("fingerprint"),
                        condition=models.Q(("resolved_at", None)),
                        name="finding_open",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("subject_kind", models.CharField(max_length=16)),
                ("subject_namespace", claims.fields.AnyTextField(blank=True)),
                ("subject_name", claims.fields.AnyTextField()),
                ("subject_key", models.CharField(max_length=32)),
                ("capability", models.CharField(max_length=32)),
                ("driver", models.CharField(blank=True, max_length=63)),
                ("namespace", claims.fields.AnyTextField()),
                ("nodes", models.CharField(blank=True, max_length=8)),
                ("verbs", models.JSONField()),
                ("names", claims.fields.AnyJSONField(default=list)),
                ("via", claims.fields.AnyJSONField()),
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
                        name="grant_closed",
                    ),
                    models.Index(
                        condition=models.Q(("valid_to", None)),
                        fields=["cluster", "subject_key"],
                        name="grant_by_subject",
                    ),
                    models.Index(
                        condition=models.Q(("valid_to", None)),
                        fields=["cluster", "capability"],
                        name="grant_by_capability",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="grant_open"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Holder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("subject_kind", models.CharField(max_length=16)),
                ("subject_namespace", claims.fields.AnyTextField(blank=True)),
                ("subject_name", claims.fields.AnyTextField()),
                ("standing", models.CharField(default="ordinary", max_length=16)),
                ("breadth", models.PositiveSmallIntegerField(help_text="how much it holds, for sorting")),
                ("scheduler", models.BooleanField()),
                ("drivers", models.JSONField()),
                ("driver_evidence", claims.fields.AnyJSONField()),
                ("workloads", claims.fields.AnyJSONField()),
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
                        name="holder_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="holder_open"
                    )
                ],
            },
        ),
    ]
