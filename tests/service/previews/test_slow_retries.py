"""What previewer has given up on is still tried now and then, without a word to GitHub."""

from unittest.mock import patch


def test_a_failure_that_lasts_is_posted_once(world):
    id = world.serving()
    world.break_calls("node.sleep", id)
    world.until(lambda: world.preview(id).status.notice, seconds=7200)
    world.wait(5)
    [comment] = world.github.pulls[1].comments
    first = comment["body"]
    assert "previewer could not put" in first

    with patch.object(world.node, "sleep", wraps=world.node.sleep) as sleep:
        world.wait(1300)
    assert sleep.call_count == 2
    assert comment["body"] == first
