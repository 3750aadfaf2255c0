import django.db.models.deletion
from django.db import migrations, models

import claims.fields


class Migration(migrations.Migration):
    dependencies = [
        ("claims", "0002_timeline"),
    ]

    operations = [
        migrations.CreateModel(
            name="CpuPool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("node", claims.fields.AnyTextField()),
                (
                    "profile",
                    claims.fields.AnyTextField(blank=True, help_text="the first by name of those that select it"),
                ),
                ("other_profiles", claims.fields.AnyJSONField()),
                ("cpus", models.JSONField(help_text="a canonical cpuset for each pool; null where it does not parse")),
                ("offers_shared", models.BooleanField(null=True)),
                ("capacity_millicpus", models.PositiveIntegerField()),
                ("allocatable_millicpus", models.PositiveIntegerField()),
                ("slots", models.PositiveIntegerField()),
                ("requested_millicpus", models.JSONField(help_text="by QoS class", null=True)),
                ("exclusive_taken", models.BigIntegerField(null=True)),
                ("slots_used", models.BigIntegerField(null=True)),
                ("dra_devices", claims.fields.AnyJSONField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="MetricPoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("feed", models.CharField(max_length=16)),
                ("metric", models.CharField(max_length=32)),
                ("time", models.DateTimeField()),
                ("values", claims.fields.AnyJSONField()),
                ("gap", models.FloatField(default=0, help_text="seconds before it of which nothing is known")),
                (
                    "span",
                    models.PositiveIntegerField(default=0, help_text="the seconds that it stands for, once thinned"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MetricSource",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("feed", models.CharField(max_length=16)),
                ("url", models.TextField()),
                ("ca_file", models.TextField(blank=True)),
                ("token_file", models.TextField(blank=True)),
                ("selector", models.TextField(blank=True)),
                ("read_at", models.DateTimeField(help_text="when it last answered", null=True)),
                ("error", claims.fields.AnyTextField(blank=True, help_text="why the latest attempt failed")),
            ],
        ),
        migrations.CreateModel(
            name="SharedCpuPod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("namespace", claims.fields.AnyTextField()),
                ("name", claims.fields.AnyTextField()),
                ("node", claims.fields.AnyTextField(blank=True)),
                ("owner", claims.fields.AnyJSONField(help_text="the object that its findings are on")),
                ("qos", claims.fields.AnyTextField()),
                ("asks", models.BooleanField()),
                ("forged", models.BooleanField()),
                (
                    "effective",
                    models.BooleanField(
                        help_text="all of `containers` have the shared CPUs; null if unknown", null=True
                    ),
                ),
                ("containers", claims.fields.AnyJSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="StoredTally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("feed", models.CharField(max_length=16)),
                ("body", models.TextField()),
            ],
        ),
        migrations.AddIndex(
            model_name="objectversion",
            index=models.Index(fields=["cluster", "kind"], name="objectversion_by_kind"),
        ),
        migrations.AddField(
            model_name="cpupool",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="claims.cluster"
            ),
        ),
        migrations.AddField(
            model_name="metricpoint",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="claims.cluster"
            ),
        ),
        migrations.AddField(
            model_name="metricsource",
            name="cluster",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="metric_sources", to="claims.cluster"
            ),
        ),
        migrations.AddField(
            model_name="sharedcpupod",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="claims.cluster"
            ),
        ),
        migrations.AddField(
            model_name="storedtally",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="claims.cluster"
            ),
        ),
        migrations.AddIndex(
            model_name="cpupool",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", False)), fields=["cluster", "valid_to"], name="cpupool_closed"
            ),
        ),
        migrations.AddConstraint(
            model_name="cpupool",
            constraint=models.UniqueConstraint(
                models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="cpupool_open"
            ),
        ),
        migrations.AddIndex(
            model_name="metricpoint",
            index=models.Index(fields=["cluster", "metric", "feed", "time"], name="point_by_time"),
        ),
        migrations.AddIndex(
            model_name="metricpoint",
            index=models.Index(fields=["cluster", "span", "time"], name="point_to_thin"),
        ),
        migrations.AddIndex(
            model_name="sharedcpupod",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", False)),
                fields=["cluster", "valid_to"],
                name="sharedcpupod_closed",
            ),
        ),
        migrations.AddIndex(
            model_name="sharedcpupod",
            index=models.Index(fields=["cluster", "node"], name="sharedcpupod_by_node"),
        ),
        migrations.AddConstraint(
            model_name="sharedcpupod",
            constraint=models.UniqueConstraint(
                models.F("cluster"), models.F("key"), condition=models.Q(("valid_to", None)), name="sharedcpupod_open"
            ),
        ),
        migrations.AddConstraint(
            model_name="storedtally",
            constraint=models.UniqueConstraint(models.F("cluster"), models.F("feed"), name="tally_once"),
        ),
    ]
