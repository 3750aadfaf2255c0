import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0002_token"),
    ]

    operations = [
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("url", models.TextField()),
                ("secret", models.CharField(max_length=100)),
                (
                    "format",
                    models.CharField(choices=[("json", "JSON"), ("slack", "Slack")], default="json", max_length=16),
                ),
                ("min_severity", models.CharField(default="high", max_length=16)),
                ("clusters", models.JSONField(default=list, help_text="slugs; none means all")),
                ("set_by", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="ReportSchedule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("clusters", models.JSONField()),
                ("namespaces", models.JSONField(default=list)),
                ("min_severity", models.CharField(default="info", max_length=16)),
                ("recipients", models.JSONField()),
                ("cron", models.CharField(max_length=200)),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                ("only_if_changed", models.BooleanField(default=False)),
                ("enabled", models.BooleanField(default=True)),
                ("next_run_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "planned_at",
                    models.DateTimeField(help_text="what the clock said when `next_run_at` was worked out", null=True),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "period",
                    models.DateTimeField(help_text="the run that it is for; null if someone asked for it", null=True),
                ),
                (
                    "uuid",
                    models.UUIDField(
                        default=uuid.uuid4, help_text="in the Message-ID or the webhook-id of every attempt"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sent", "Sent"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("next_attempt_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("dispatched_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(help_text="when anyone first had it", null=True)),
                ("error", claims.fields.AnyTextField(blank=True)),
                ("subject", claims.fields.AnyTextField(blank=True)),
                ("payload", models.TextField(blank=True, help_text="of a webhook, as it is signed")),
                (
                    "asked_for",
                    models.BooleanField(
                        default=False, help_text="by a person, so it goes whether or not anything changed"
                    ),
                ),
                (
                    "done_with",
                    claims.fields.AnyJSONField(
                        default=dict, help_text="recipients who have it, or with why the server refuses them for good"
                    ),
                ),
                (
                    "series",
                    models.CharField(blank=True, help_text="reports that follow on from each other", max_length=64),
                ),
                ("reached", models.JSONField(help_text="for each cluster's id, how far the report went", null=True)),
                (
                    "schedule",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="portal.reportschedule",
                    ),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="portal.webhook",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "pending")), fields=["next_attempt_at"], name="delivery_due"
                    ),
                    models.Index(fields=["series"], name="delivery_by_series"),
                ],
                "constraints": [
                    models.UniqueConstraint(models.F("schedule"), models.F("period"), name="delivery_once")
                ],
            },
        ),
    ]
