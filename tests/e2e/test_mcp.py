"""A whole job through `previewer mcp`, with the SDK's own client and a limited token."""

import asyncio
import base64
import io
import json
import re

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from previewer.admin.demo.installation import PREVIEWER
from tests.support.cli import NOTES, NOTES_TOML, Checkout

SEED = "CREATE TABLE users (id INTEGER PRIMARY KEY, phone); INSERT INTO users VALUES (1, '555');"
PHONES = "sqlite3 shop.db 'SELECT phone FROM users'"


async def test_make_a_sandbox_try_a_migration_see_the_loss_and_restore(world, tmp_path):
    bounds = ("--prefix", "job-", "--isolated", "--machines", "2")
    scopes = "create,exec,checkpoint,remove"
    token = world.cli("token", "create", "agent", "--scope", scopes, *bounds).stdout.strip()
    environment = world.cli.environment | {"PREVIEWER_TOKEN": token}
    server = StdioServerParameters(
        command=PREVIEWER[0], args=[*PREVIEWER[1:], "mcp"], env=environment
    )
    async with Client(server) as client:

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result.content
            return result.content[0].text

        async def on_job(tool, **arguments):
            return await call(tool, preview="job-1", **arguments)

        tools = {each.name: each.annotations for each in (await client.list_tools()).tools}
        destroying = {name for name, each in tools.items() if each.destructive_hint}
        assert destroying >= {"up", "exec", "write_file", "checkpoint_restore", "rm", "request"}
        assert len(tools) == 21 and tools["ls"].read_only_hint

        assert "begin with job-" in await call("new", name="other", fails=True)
        assert json.loads(await call("new", name="job-1"))["isolated"]
        await on_job("write_file", path="db/it's $(seed).sql", content=SEED)
        assert await on_job("read_file", path="db/it's $(seed).sql") == SEED
        assert "missing" in await on_job("read_file", path="missing", fails=True)
        await on_job("exec", command="cat db/* | sqlite3 shop.db")
        await on_job("checkpoint_save", name="before")
        await on_job("exec", command="sqlite3 shop.db 'ALTER TABLE users DROP COLUMN phone'")
        assert (await on_job("exec", command=PHONES)).endswith("[exit status 1]")
        assert "values lost (dropped): 1" in await on_job("diff", checkpoint="before")
        await on_job("checkpoint_restore", name="before")
        assert await on_job("exec", command=PHONES) == "555\n[exit status 0]"
        assert "before-restore" in await on_job("show")

        flood = await on_job("exec", command="seq 100000 | tee big")
        assert "[cut: " in flood and "100000" in flood and len(flood) < 40_000
        assert "read on from offset" in await on_job("read_file", path="big")
        assert await on_job("exec", command="sleep 61 | cat", timeout=3) == "[stopped after 3 s]"
        assert await on_job("exec", command="pgrep -f '^sleep 61'") == "[exit status 1]"
        assert json.loads(await on_job("clone", name="job-2"))["state"] == "running"
        assert "may have 2 machines" in await call("new", name="job-3", fails=True)
        await call("rm", preview="job-2")

        checkout = Checkout(tmp_path / "notes", NOTES)
        (checkout.path / "previewer.toml").write_text(NOTES_TOML + '[egress]\nallow = ["*"]\n')
        await call("up", folder=str(checkout.path), name="job-notes", isolated=True)
        page = await call("fetch_page", preview="job-notes", path="/notes")
        assert page.startswith("HTTP 200") and "is serving" in await call(
            "logs", preview="job-notes"
        )
        assert [each["name"] for each in json.loads(await call("ls"))] == ["job-1", "job-notes"]
        assert world.cli.json("audit")[-1]["actor"].endswith("(token agent)")

        world.cli("egress", "job-1", "api.example.com")
        assert "has lost job-1" in await on_job("exec", command="true", fails=True)
        assert "has lost job-1" in await on_job("fetch_page", fails=True)
        assert "outside the token's list" in world.cli("show", "job-1").stdout
    rules = world.cli.json("egress", "job-notes")
    assert (rules["allow"], rules["overridden"]) == ([], True)


LOGINS = """
[logins]
ada = '''
bash sql.sh "CREATE TABLE IF NOT EXISTS sessions (id TEXT, token TEXT, name TEXT);
    INSERT INTO sessions VALUES ('s1', 'csrf', 'Ada')"
echo '{"cookies": {"session": "s1"}, "storage": {"jwt": "abc"}}'
'''
broken = "exit 3"
"""


async def test_change_an_app_and_see_it_run_as_a_login(world, tmp_path):
    scopes = "create,deploy,exec,checkpoint"
    token = world.cli("token", "create", "coder", "--scope", scopes).stdout.strip()
    environment = world.cli.environment | {"PREVIEWER_TOKEN": token}
    checkout = Checkout(tmp_path / "notes", NOTES)
    checkout.commit({"previewer.toml": NOTES_TOML + LOGINS + "[review]\nmax_pages = 3\n"})
    server = StdioServerParameters(
        command=PREVIEWER[0], args=[*PREVIEWER[1:], "mcp"], env=environment
    )
    async with Client(server) as client:

        async def call(tool, fails=False, on_progress=None, **arguments):
            asked = {"preview": "notes", **arguments}
            result = await client.call_tool(tool, asked, progress_callback=on_progress)
            assert result.is_error == fails, result.content
            return result.content[0].text

        await client.call_tool("up", {"folder": str(checkout.path), "name": "notes"})
        await call("checkpoint_save", name="start")
        await call("exec", command='sed -i \'s/"Saved"/os.environ["WORD"]/\' app.py')
        await call("env_set", variables={"WORD": "Stored"})
        await call("write_file", path="version.txt", content="by an agent")
        await call("restart")
        assert "by an agent" in await call("fetch_page")

        post = {
            "method": "post",
            "path": "/",
            "headers": {"X-CSRF-Token": "csrf"},
            "body": "body=hi",
        }
        assert (await call("request", **post)).startswith("HTTP 403")
        saved = await call("request", login="ada", **post)
        assert saved.startswith('localStorage: {"jwt": "abc"}\nHTTP 201') and "Stored" in saved
        assert "no such login" in await call("request", login="bob", fails=True, **post)
        assert "broken failed" in await call("request", login="broken", fails=True, **post)
        # A visitor's cookies last too, so the app's own form lets it in.
        form = await call("request", method="GET", path="/login")
        body = f"name=Eve&token={re.search('csrftoken=([0-9a-f]+)', form)[1]}"
        await call("request", method="POST", path="/login", body=body)
        assert "Eve" in await call("request", method="GET", path="/edit")

        shot = await client.call_tool(
            "screenshot", {"preview": "notes", "path": "/edit", "login": "ada"}
        )
        words, picture = shot.content
        assert words.text.startswith("HTTP 200") and "\nhi\n" in words.text
        assert Image.open(io.BytesIO(base64.b64decode(picture.data))).size == (1280, 800)
        assert "/login" in await call("screenshot", path="/edit", width="phone")
        assert "It has ada, broken" in await call("screenshot", login="bob", fails=True)

        assert await call("reports") == "[]"
        assert "start" in [each["name"] for each in json.loads(await call("checkpoint_ls"))]
        await call("checkpoint_restore", name="start")
        assert "hi" not in json.loads((await call("fetch_page", path="/notes")).splitlines()[-1])

        assert "A limited token's upload has no base" in await call("changes")
        reviewed = {
            "previewer.toml": NOTES_TOML + '[review]\npages = ["/login"]\nmax_pages = 3\n',
            "login.html": (NOTES / "login.html").read_text() + "<p>Forgot it?</p>",
        }
        # A review evicts no preview, and the world has memory for only one beside it.
        world.cli("sleep", "notes")
        pull = world.deployed(world.open(reviewed, world.repository()))["name"]
        assert "changed: /login\n  + Forgot it?" in await call("changes", preview=pull)

        progressed = asyncio.Event()

        async def note_progress(*_):
            if "sleep" in await call("exec", command="pgrep -af '^sleep 777'"):
                progressed.set()

        long = asyncio.create_task(call("exec", command="sleep 777", on_progress=note_progress))
        await asyncio.wait_for(progressed.wait(), 120)
        long.cancel()
        with pytest.raises(asyncio.CancelledError):
            await long
        await_end = "while pgrep -f '^sleep 777'; do sleep 0.2; done >/dev/null"
        assert await call("exec", command=await_end, timeout=60) == "[exit status 0]"
