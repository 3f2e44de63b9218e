import pytest

from previewer.config.settings import Settings
from previewer.errors import Invalid
from previewer.node.storage.pool import Pool
from previewer.operate.backup import DATABASE, KEPT, back_up
from previewer.store import Store


@pytest.mark.parametrize("name", KEPT)
def test_a_link_in_the_state_folder_is_neither_followed_nor_passed_over(tmp_path, name):
    (state := tmp_path / "state").mkdir()
    Store(state / DATABASE).close()
    (state / name).symlink_to(tmp_path)
    with pytest.raises(Invalid, match=f"{name} is a symbolic link"):
        back_up(Settings(state_dir=state), Pool(state), tmp_path / "backup", print)
    assert not (tmp_path / "backup").exists()
