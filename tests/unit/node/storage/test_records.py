import json

import pytest

from previewer.common.errors import Damaged, PreviewerError
from previewer.common.protocol import Mend, Stamp
from previewer.node.storage import records
from previewer.node.storage.records import RECORD, MachineRecord
from tests.support.release import RELEASES

(FORMAT_1,) = json.loads((RELEASES / "0.1/stored.json").read_text())["records"]["machines"]
KNOWN = Mend(shape=FORMAT_1["shape"], runtime="kvm")


def test_format_1_gets_an_empty_stamp_and_is_written_back_as_format_7(tmp_path):
    (tmp_path / RECORD).write_text(json.dumps(FORMAT_1))
    records.read(MachineRecord, tmp_path).write(tmp_path)
    written = json.loads((tmp_path / RECORD).read_text())
    egress = FORMAT_1["egress"] | {"site": None, "captures_mail": False, "secrets": []}
    egress["mail_hosts"] = []
    added = {"format": 7, "image": None, "stamp": Stamp().model_dump(), "egress": egress}
    assert written == FORMAT_1 | added


def test_format_5_keeps_its_list_and_has_no_mail_host_until_the_server_names_one(tmp_path):
    (tmp_path / RECORD).write_text(json.dumps(FORMAT_1 | {"format": 5, "egress": {"allow": ["*"]}}))
    egress = records.read(MachineRecord, tmp_path).egress
    assert (egress.allow, egress.mail_hosts) == (("*",), ())


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / RECORD).write_text(json.dumps(FORMAT_1 | {"format": 8}))
    with pytest.raises(PreviewerError, match="newer version"):
        records.read(MachineRecord, tmp_path)
    with pytest.raises(records.Newer):
        records.mend(tmp_path, KNOWN)


def test_a_record_that_cannot_be_replaced_stays_damaged(tmp_path):
    (tmp_path / "machine" / RECORD).mkdir(parents=True)
    with pytest.raises(Damaged, match="cannot be replaced"):
        records.mend(tmp_path / "machine", KNOWN)
