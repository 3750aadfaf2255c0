import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    # Apart from the first migration, because knox's tables need the user model in between.
    dependencies = [("claims", "0001_initial"), ("knox", "0009_extend_authtoken_field"), ("portal", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespaces", models.JSONField(default=list)),
                ("name", models.CharField(max_length=100, unique=True)),
                ("read_only", models.BooleanField(default=False)),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="claims.cluster"
                    ),
                ),
                (
                    "secret",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="limits", to=settings.KNOX_TOKEN_MODEL
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
