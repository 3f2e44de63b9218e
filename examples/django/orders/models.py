from django.conf import settings
from django.db import models
from redis import Redis

queue = Redis.from_url(settings.REDIS_URL)


class Order(models.Model):
    item = models.TextField()
    shipped = models.BooleanField(default=False)
