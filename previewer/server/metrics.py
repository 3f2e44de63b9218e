"""What the server counts as it goes. `web/operations.py` adds what it reads on request."""

from prometheus_client import Counter, Histogram

WEBHOOKS = Counter("previewer_webhooks", "Webhooks, by what became of them.", ["outcome"])
GATEWAY_REQUESTS = Counter("previewer_gateway_requests", "Requests for previews' host names.")
RETRIES = Counter("previewer_retries", "Failures that will be retried, by kind of work.", ["queue"])
DEPLOYS = Histogram(
    "previewer_deploy_seconds",
    "How long deploys took.",
    ["status"],
    buckets=(2, 5, 10, 20, 40, 80, 160, 320, 640, 1280),
)
WAKES = Histogram("previewer_wake_seconds", "How long machines took to serve again.")
