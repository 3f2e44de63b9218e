"""A stand-in for GitHub Actions: a token issuer, and a runner for the action's own steps."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import jwt
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from previewer.admin.demo.github_http import Response, Server
from previewer.admin.demo.github_state import MAINTAINER

ACTION = Path(__file__).parents[2] / ".github/actions/preview"


def new_key():
    return rsa.generate_private_key(65537, 2048)


def claims_of(pull, event, actor=MAINTAINER):
    repo = pull.repo
    ref = f"refs/pull/{pull.number}/merge" if event == "pull_request" else "refs/heads/main"
    return {
        "repository": repo.full_name,
        "repository_id": str(repo.id),
        "event_name": event,
        "workflow_ref": f"{repo.full_name}/.github/workflows/preview.yml@{ref}",
        "actor": actor,
        "run_attempt": "1",
    }


def payload_of(pull, event):
    if event == "workflow_run":
        owner, _, branch = pull.head.partition(":")
        run = {"head_sha": pull.head_sha, "head_branch": branch, "pull_requests": []}
        return {"workflow_run": run | {"head_repository": {"owner": {"login": owner}}}}
    return {} if event == "workflow_dispatch" else {"pull_request": pull.json()}


class Actions:
    def __enter__(self):
        self._key, self._jobs = new_key(), []
        self._server = Server(self._respond)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def token(self, claims, key=None, algorithm="RS256"):
        claims = {"iss": self.url, "exp": int(time.time()) + 300} | claims
        return jwt.encode(claims, self._key if key is None else key, algorithm, {"kid": "one"})

    def run(self, server, pull, event, inputs=None, payload=None, job_status="success", **claims):
        """Do what a runner does with action.yml."""
        action = yaml.safe_load((ACTION / "action.yml").read_text())
        values = {
            f"inputs.{name}": each.get("default", "") for name, each in action["inputs"].items()
        }
        values |= {
            f"inputs.{k}": str(v) for k, v in {"server": server.url, **(inputs or {})}.items()
        }
        values["job.status"] = job_status
        self._jobs.append(claims_of(pull, event) | claims)

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: values.get(match[1], ""), text)

        (step,) = action["runs"]["steps"]
        with tempfile.TemporaryDirectory() as folder:
            event_file, output_file = Path(folder, "event.json"), Path(folder, "output")
            event_file.write_text(json.dumps(payload or payload_of(pull, event)))
            output_file.touch()
            environment = {
                "PATH": os.environ["PATH"],
                "GITHUB_ACTION_PATH": str(ACTION),
                "GITHUB_EVENT_PATH": str(event_file),
                "GITHUB_OUTPUT": str(output_file),
                "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/token?api-version=2.0",
                "ACTIONS_ID_TOKEN_REQUEST_TOKEN": str(len(self._jobs) - 1),
            } | {name: expand(value) for name, value in step["env"].items()}
            done = subprocess.run(
                [step["shell"], "-e", "-c", expand(step["run"])],
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
            )
            for line in output_file.read_text().splitlines():
                name, _, values[f"steps.{step['id']}.outputs.{name}"] = line.partition("=")
        assert not done.stderr, done.stderr
        outputs = {name: expand(each["value"]) for name, each in action["outputs"].items()}
        return SimpleNamespace(status=done.returncode, log=done.stdout, **outputs)

    def _respond(self, request):
        if request.path == "/token":
            job = self._jobs[int(request.headers["Authorization"].removeprefix("Bearer "))]
            return Response(200, {"value": self.token({"aud": request.query["audience"]} | job)})
        if request.path == "/.well-known/openid-configuration":
            return Response(200, {"issuer": self.url, "jwks_uri": f"{self.url}/.well-known/jwks"})
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return Response(200, {"keys": [key | {"kid": "one", "alg": "RS256"}]})
