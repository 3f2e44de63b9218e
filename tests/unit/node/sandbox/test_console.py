from previewer.node.sandbox.console import TAIL, Console


def test_the_console_keeps_a_bounded_tail(tmp_path):
    console = Console(tmp_path / "console.log")
    for number in range(500):
        console.write(b"\xff" * 1000 + b"\nline %d\n" % number)
    assert console.last_lines().endswith("\nline 499")
    assert (tmp_path / "console.log").stat().st_size <= 2 * TAIL
