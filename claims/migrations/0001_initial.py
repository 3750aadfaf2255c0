import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(max_length=63, unique=True)),
                ("demo", models.BooleanField(default=False)),
                ("kubeconfig", models.TextField(blank=True)),
                ("context", models.TextField(blank=True)),
                ("in_cluster", models.BooleanField(default=False)),
                ("uid", claims.fields.AnyTextField(blank=True)),
                ("server", models.TextField(blank=True)),
                ("interval", models.PositiveIntegerField(default=300, help_text="seconds between scans")),
                ("next_scan_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("dispatched_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Scan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("source", models.CharField(choices=[("live", "Live"), ("import", "Import")], max_length=16)),
                ("status", models.CharField(choices=[("published", "Published"), ("failed", "Failed")], max_length=16)),
                ("taken_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(default=0)),
                ("error", claims.fields.AnyTextField(blank=True)),
                ("version", claims.fields.AnyTextField(blank=True)),
                ("enforcement", models.CharField(default="unknown", max_length=16)),
                ("has_gate", models.BooleanField(default=False)),
                ("platform", models.CharField(blank=True, max_length=16)),
                ("coverage", models.JSONField(default=dict)),
                ("coverage_causes", claims.fields.AnyJSONField(default=dict)),
                ("object_counts", models.JSONField(default=dict)),
                ("skipped_rules", models.JSONField(default=list)),
                ("drivers", models.JSONField(default=list)),
                ("versions_written", models.PositiveIntegerField(default=0)),
                ("findings_opened", models.PositiveIntegerField(default=0)),
                ("findings_resolved", models.PositiveIntegerField(default=0)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="scans", to="claims.cluster"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="last_failure",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="claims.scan"
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="last_scan",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="claims.scan"
            ),
        ),
        migrations.CreateModel(
            name="ObjectVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.CharField(max_length=63)),
                ("namespace", claims.fields.AnyTextField(blank=True)),
                ("name", claims.fields.AnyTextField()),
                ("body", claims.fields.AnyJSONField()),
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
                        name="objectversion_closed",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("cluster"),
                        models.F("key"),
                        condition=models.Q(("valid_to", None)),
                        name="objectversion_open",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="scan",
            index=models.Index(fields=["cluster", "taken_at"], name="scan_by_time"),
        ),
    ]
