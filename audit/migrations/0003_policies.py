import django.db.models.deletion
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_waivers_and_revisions"),
        ("claims", "0004_retention"),
    ]

    operations = [
        migrations.CreateModel(
            name="Guard",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("guard", models.CharField(max_length=32)),
                ("body", claims.fields.AnyJSONField()),
                ("notes", claims.fields.AnyJSONField()),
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
                        name="guard_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="guard_open"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("name", claims.fields.AnyTextField()),
                ("state", models.CharField(max_length=16)),
                ("reason", claims.fields.AnyTextField(blank=True, help_text="why it is inert")),
                ("body", claims.fields.AnyJSONField()),
                ("binding_bodies", claims.fields.AnyJSONField()),
                ("checked", models.PositiveIntegerField(default=0)),
                ("not_checked", claims.fields.AnyJSONField(default=list)),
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
                        name="policy_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="policy_open"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="PolicyViolation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("policy_key", models.CharField(max_length=32)),
                ("policy", claims.fields.AnyTextField()),
                ("object_key", models.CharField(max_length=32)),
                ("group", claims.fields.AnyTextField(blank=True)),
                ("kind", claims.fields.AnyTextField()),
                ("namespace", claims.fields.AnyTextField(blank=True)),
                ("name", claims.fields.AnyTextField()),
                ("message", claims.fields.AnyTextField()),
                ("generated", models.PositiveIntegerField(help_text="refused objects that were made from it")),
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
                        name="policyviolation_closed",
                    ),
                    models.Index(fields=["cluster", "policy_key"], name="violation_by_policy"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"),
                        models.F("key"),
                        condition=models.Q(("valid_to", None)),
                        name="policyviolation_open",
                    )
                ],
            },
        ),
    ]
