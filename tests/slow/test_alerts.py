"""The alert rules, by Prometheus's own checker."""

import json
import re
import subprocess

import yaml

from tests.support.packaging import ROOT

RULES = ROOT / "docs/operators/alerts.yml"
HEALTHY = {
    'up{job="previewer"}': 1,
    "previewer_node_up": 1,
    "previewer_node_free_disk_bytes": 2**40,
    "previewer_unhandled_deliveries": 0,
    "previewer_stale_reports": 0,
    "previewer_orphans": 0,
    "previewer_damaged_records": 0,
    "previewer_stale_dumps": 0,
    "previewer_previews_without_certificate": 0,
    "previewer_backup_age_seconds": 3600,
    "previewer_backup_whole": 1,
}
FAULTS = [
    (None, {}),
    ("PreviewerDown", {'up{job="previewer"}': 0}),
    ("PreviewerNodeDown", {"previewer_node_up": 0}),
    ("PreviewerDiskLow", {"previewer_node_free_disk_bytes": 2**30}),
    ("PreviewerBehindGitHub", {"previewer_stale_reports": 1}),
    ("PreviewerOrphans", {"previewer_orphans": 2}),
    ("PreviewerDamagedRecord", {"previewer_damaged_records": 1}),
    ("PreviewerDumpStale", {"previewer_stale_dumps": 1}),
    ("PreviewerCertificateMissing", {"previewer_previews_without_certificate": 1}),
    ("PreviewerBackupOld", {"previewer_backup_age_seconds": 10**6}),
    ("PreviewerBackupOld", {"previewer_backup_age_seconds": None}),
    ("PreviewerBackupNotWhole", {"previewer_backup_whole": 0}),
]


def case(alert, changes):
    values = {name: each for name, each in (HEALTHY | changes).items() if each is not None}
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{v}+0x1600"} for name, v in values.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "25h", "exp_samples": firing}],
    }


def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    tests = {"rule_files": [str(RULES)], "tests": [case(*each) for each in FAULTS]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", tmp_path / "tests.yml"], check=True)
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {each["alert"] for each in rules} == {alert for alert, _ in FAULTS[1:]}
    exported = (ROOT / "docs/reference/metrics.md").read_text()
    assert all(f"`{each}`" in exported for each in re.findall(r"previewer_\w+", RULES.read_text()))
