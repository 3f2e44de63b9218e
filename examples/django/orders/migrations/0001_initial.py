from django.db import migrations, models


class Migration(migrations.Migration):
    operations = (
        migrations.CreateModel(
            "Order",
            [
                ("id", models.AutoField(primary_key=True)),
                ("item", models.TextField()),
                ("shipped", models.BooleanField(default=False)),
            ],
        ),
    )
