#!/bin/sh
set -e
python manage.py migrate
if [ -n "$SEED" ]; then
    python manage.py shell -c 'from shop.models import seed; seed()'
fi
# With exec, Docker's SIGTERM reaches gunicorn, and a push does not wait ten seconds to kill it.
exec gunicorn --bind :8000 --threads 4 --keep-alive 60 shop.wsgi
