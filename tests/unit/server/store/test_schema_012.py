from tests.unit.server.store.test_schema_009 import opened

REPORT = """INSERT INTO bug_reports
SELECT 'r', created_at, id, NULL, 'ann', 'It broke', '/cart', 'a', 'c', 1 FROM previews LIMIT 1;"""


def test_an_earlier_report_keeps_its_text_and_page_and_has_no_session(tmp_path):
    with opened(tmp_path, REPORT) as store:
        report = store.bug_reports.get("r")
        assert (report.text, report.path, report.posted) == ("It broke", "/cart", True)
        assert (report.label, report.sealed_session, report.by_stranger) == (None, None, False)
