import os

import dj_database_url

SECRET_KEY = os.environ["PREVIEW_RANDOM"]
ALLOWED_HOSTS = [os.environ["PREVIEW_HOST"].partition(":")[0]]
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
DATABASES = {"default": dj_database_url.config()}
REDIS_URL = os.environ["REDIS_URL"]

INSTALLED_APPS = ["orders"]
MIDDLEWARE = ["django.middleware.csrf.CsrfViewMiddleware"]
ROOT_URLCONF = "orders.urls"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
