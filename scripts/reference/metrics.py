"""Every metric, from the same words as its line of help in /metrics."""

from prometheus_client.metrics import MetricWrapperBase

from previewer.server import metrics
from previewer.server.web.operations import PREVIEWS, gauge_meanings
from scripts.reference.routes import all_routes
from scripts.reference.tables import table


def blocks():
    gauges = {"previews{state}": PREVIEWS} | gauge_meanings(all_routes().gauges)
    rows = [(f"`previewer_{name}`", "gauge", meaning) for name, meaning in gauges.items()]
    rows += [_row(each) for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]
    yield table(("Metric", "Type", "Meaning"), *rows)


def _row(metric):
    (family,) = metric.describe()
    name = family.name + ("_total" if family.type == "counter" else "")
    labels = "".join(f"{{{each}}}" for each in metric._labelnames)
    return f"`{name}{labels}`", family.type, family.documentation
