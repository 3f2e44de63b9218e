import os

SECRET_KEY = os.environ["PREVIEW_RANDOM"]
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "shop.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "shop",
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "CONN_MAX_AGE": None,
        **{k: os.environ[f"PREVIEW_DB_{k}"] for k in ("HOST", "PORT", "NAME", "USER", "PASSWORD")},
    }
}
