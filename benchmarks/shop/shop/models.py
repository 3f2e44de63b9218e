from django.db import models


class Product(models.Model):
    name = models.TextField()


def seed():
    Product.objects.bulk_create(Product(name=f"Product {number}") for number in range(1000))
