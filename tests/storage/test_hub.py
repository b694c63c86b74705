"""The hub's client, against a server on this machine."""

import hashlib
import http.server
import os
import subprocess
import threading

import pytest

from tests.checks import TRAIN

COMMIT = "1" * 40


@pytest.fixture
def hub(pretrained, tmp_path):
    """Runs `tokenize` on a hub id. The server has one model, and fails on the files that are named."""
    asked, failing = [], set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            path = pretrained / self.path.split("/", 5)[-1]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(503 if path.name in failing else 200 if content else 404)
            headers = {
                "X-Repo-Commit": COMMIT,
                "ETag": hashlib.sha1(content).hexdigest(),
                "Content-Length": len(content),
            }
            if not content and path.name == "sentence_bert_config.json":  # as the hub; a mirror gives a bare 404
                headers["X-Error-Code"] = "EntryNotFound"
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def tokenize(model, *faults):
        failing.clear()
        failing.update(faults)
        asked.clear()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        environment = {**os.environ, **settings, "NO_PROXY": "127.0.0.1", "HF_HUB_CACHE": str(tmp_path / "hub")}
        done = subprocess.run([*TRAIN, "tokenize", model, "a"], env=environment, capture_output=True, text=True)
        return done, [path for path in asked if "/resolve/" in path]

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield tokenize
        server.shutdown()


def test_a_revision_is_asked_for_and_absent_files_are_not_asked_for_twice(hub):
    done, asked = hub("some/model@v2")
    assert done.returncode == 0, done.stderr
    assert "/some/model/resolve/v2/config.json" in asked and f"/some/model/resolve/{COMMIT}/modules.json" in asked
    assert hub("some/model@v2")[1] == ["/some/model/resolve/v2/config.json"]


@pytest.mark.slow
def test_a_fault_of_the_hub_is_not_taken_for_an_absent_file(hub):
    done, _ = hub("some/model", "modules.json")
    assert done.returncode == 1 and "the Hugging Face hub did not give it" in done.stderr
