import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("claims", "0003_cpus_and_metrics"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="last_pruned_at",
            field=models.DateTimeField(default=django.utils.timezone.now, help_text="or when it was added"),
        ),
        migrations.AddField(
            model_name="cluster",
            name="pruned_before",
            field=models.DateTimeField(help_text="history is not whole before this", null=True),
        ),
    ]
