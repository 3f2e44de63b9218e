"""The hook by which Python libraries in a guest trust the node, tried with Stripe's own library."""

import os
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.support.internet import self_signed
from tests.support.packaging import ROOT
from tests.support.payments import payments

CALL = """
import stripe, sys
stripe.api_key, stripe.api_base = "sk_test_1", sys.argv[1]
print(stripe.Balance.retrieve().status)
"""


@pytest.fixture
def hook(tmp_path):
    return shutil.copytree(ROOT / "previewer/server/deploy/python", tmp_path / "release/python")


def python(path, *arguments):
    environment = {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_stripes_library_trusts_the_authority_and_no_stranger(hook, tmp_path):
    own, other = (self_signed(tmp_path / f"{each}.pem", "IP:127.0.0.1") for each in ("a", "b"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own)
    with ThreadingHTTPServer(("127.0.0.1", 0), payments([], ["sk_test_1"])) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        answers = []
        for authority in (own, other):
            shutil.copy(authority, hook.parent / "authority")
            answers.append(python([hook], CALL, f"https://127.0.0.1:{server.server_port}"))
        server.shutdown()
    assert answers[0].stdout == "paid\n", answers[0].stderr
    assert "certificate verify failed" in answers[1].stderr


def test_the_hook_imports_no_ssl_and_hides_no_other_sitecustomize(hook, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'app'")
    script = "import sitecustomize, sys; print(sitecustomize.OWNER, 'ssl' in sys.modules)"
    answer = python([hook, tmp_path], script)
    assert (answer.stdout, answer.stderr) == ("app False\n", "")
