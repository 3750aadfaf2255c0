import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0001_initial"),
        ("claims", "0004_retention"),
    ]

    operations = [
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.DateTimeField(db_index=True)),
                ("grew", models.BooleanField(help_text="what came after was wider or more severe")),
                ("severity", models.CharField(max_length=16)),
                ("severity_rank", models.PositiveSmallIntegerField()),
                ("message", claims.fields.AnyTextField()),
                ("remedy", claims.fields.AnyTextField()),
                ("evidence", claims.fields.AnyJSONField()),
                ("related", claims.fields.AnyJSONField()),
                ("via", claims.fields.AnyJSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Waived",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Waiver",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rule", models.CharField(max_length=63)),
                ("covers", models.CharField(max_length=16)),
                ("target", claims.fields.AnyJSONField()),
                ("namespace", claims.fields.AnyTextField(blank=True)),
                ("evidence", claims.fields.AnyJSONField(null=True)),
                ("severity", models.CharField(blank=True, max_length=16)),
                ("author", models.TextField()),
                ("reason", claims.fields.AnyTextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(help_text="when it was revoked or outgrown", null=True)),
                ("revoked_by", models.TextField(blank=True)),
                ("growth", claims.fields.AnyJSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="finding",
            name="workload",
            field=claims.fields.AnyJSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["cluster", "first_seen"], name="finding_by_start"),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["cluster", "resolved_at"], name="finding_by_end"),
        ),
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(fields=["cluster", "valid_from"], name="grant_by_start"),
        ),
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(fields=["cluster", "subject_key", "valid_to"], name="grant_history"),
        ),
        migrations.AddField(
            model_name="revision",
            name="finding",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="audit.finding"
            ),
        ),
        migrations.AddField(
            model_name="waived",
            name="finding",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="audit.finding"),
        ),
        migrations.AddField(
            model_name="waiver",
            name="cluster",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="waivers", to="claims.cluster"
            ),
        ),
        migrations.AddField(
            model_name="waiver",
            name="made_for",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="audit.finding"
            ),
        ),
        migrations.AddField(
            model_name="waived",
            name="waiver",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="spans", to="audit.waiver"
            ),
        ),
    ]
