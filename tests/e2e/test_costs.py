"""What a push and a wake make a real guest do. Each more login or program slows every deploy.

`tests/service/previews/test_costs.py` has the calls to the node.
"""

from previewer.common.protocol import MIB

# sshd runs this for each command. Process ids count upwards, and threads take them too.
RECORD = 'echo "$SSH_CONNECTION/$$" >>/var/tmp/commands'
MOST_PROCESSES = 45
MOST_SAVED = 16 * MIB


def test_a_push_logs_in_once_and_a_wake_never(world, host):
    pull = world.open({"version.txt": "one"})
    preview = world.deployed(pull)
    name, url = preview["name"], preview["url"]
    script = (
        f"install -m 666 /dev/null /var/tmp/commands; echo '{RECORD}' | sudo tee /etc/ssh/sshrc"
    )
    world.cli.shell(name, script)

    def cost_of(act):
        """Return the logins, their commands, and the processes that the guest has started."""
        before = world.cli.shell(name, "cat /var/tmp/commands").splitlines()
        act()
        after = world.cli.shell(name, "cat /var/tmp/commands").splitlines()
        first, *commands, last = (each.split("/") for each in after[len(before) - 1 :])
        return len({login for login, _ in commands}), len(commands), int(last[1]) - int(first[1])

    def push():
        pull.push({"version.txt": "two"})
        assert world.get(world.deployed(pull)["url"])["version"] == "two"

    logins, commands, processes = cost_of(push)
    assert (logins, commands) == (1, 2) and processes <= MOST_PROCESSES

    def sleep_and_wake():
        world.cli("sleep", name)
        world.get(url)

    assert cost_of(sleep_and_wake)[:2] == (0, 0)

    world.cli("checkpoint", "save", name, "first")
    used = host.node.info().used_disk
    world.cli("checkpoint", "save", name, "second")
    assert host.node.info().used_disk - used <= MOST_SAVED
