"""The hub's client, against a server on this machine."""

import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from tests.checks import ROOT, edit_json, written

COMMIT = "1" * 40
LOCATE = """
import sys
from albert_tf.core.errors import AlbertError
from albert_tf.storage.hub import locate
try:
    print(*sorted(path.name for path in locate(sys.argv[1]).iterdir()))
except AlbertError as error:
    sys.exit(str(error))
"""


@pytest.fixture
def hub(pretrained, tmp_path):
    """A server with one model under every name. `faults` gives a file's status and error code."""
    hub = SimpleNamespace(folder=shutil.copytree(pretrained, tmp_path / "model"), asked=[], faults={}, hangs_up=False)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.asked += [self.path] if "/resolve/" in self.path else []
            if hub.hangs_up:
                return b""
            path = hub.folder / self.path.split("/", 5)[-1]
            content = path.read_bytes() if path.is_file() else b""
            absent = 404, "EntryNotFound" if path.name == "model.safetensors" else ""  # a mirror gives a bare 404
            status, code = hub.faults.get(path.name, (200, "") if content else absent)
            self.send_response(status)
            headers = {"ETag": hashlib.sha1(content).hexdigest(), "Content-Length": len(content), "X-Error-Code": code}
            for name, value in {"X-Repo-Commit": COMMIT, **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def locate(model="some/model", **settings):
        hub.asked.clear()
        settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        environment = {**os.environ, **settings, "NO_PROXY": "127.0.0.1", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-c", LOCATE, model]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    hub.locate = locate
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        server.shutdown()


def test_a_bare_name_gets_its_owner_and_absent_files_are_not_asked_for_twice(hub):
    config = "/google-bert/bert-base-uncased/resolve/v2/config.json"
    assert "model.safetensors" in hub.locate("bert-base-uncased@v2").stdout
    assert config in hub.asked and f"/google-bert/bert-base-uncased/resolve/{COMMIT}/modules.json" in hub.asked
    assert hub.locate("bert-base-uncased@v2").returncode == 0 and hub.asked == [config]


def test_shards_and_the_record_of_trained_rows_are_fetched(hub):
    (hub.folder / "model.safetensors").rename(hub.folder / "one.safetensors")
    written(hub.folder / "two.safetensors", "second")
    written(hub.folder / "trained_rows.json", {})
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "one.safetensors"}}
    written(hub.folder / "model.safetensors.index.json", index)
    assert {"one.safetensors", "two.safetensors", "trained_rows.json"} <= set(hub.locate().stdout.split())


def test_a_vocabulary_of_another_kind_is_refused_before_the_weights_are_asked_for(hub):
    (hub.folder / "spiece.model").unlink()
    tokens = [[token, 0.0] for token in ("<pad>", "</s>", "<unk>", "<x>")] + [[letter, -3.0] for letter in "▁abc"]
    edit_json(hub.folder / "tokenizer.json", model={"type": "Unigram", "unk_id": 2, "vocab": tokens})
    assert "not an ALBERT vocabulary" in hub.locate().stderr and not [
        path for path in hub.asked if "safetensors" in path
    ]


@pytest.mark.parametrize(("architecture", "status"), [("AlbertModel", 1), ("AlbertForMaskedLM", 0)])
def test_offline_a_file_that_was_never_asked_for_is_named(hub, tmp_path, architecture, status):
    edit_json(hub.folder / "config.json", architectures=[architecture])
    hub.locate()
    assert hub.locate(HF_HUB_OFFLINE="1").stderr == ""
    shutil.rmtree(tmp_path / "hub/models--some--model/.no_exist")  # as transformers leaves it
    done = hub.locate(HF_HUB_OFFLINE="1")
    assert done.returncode == status and "modules.json" in done.stderr


@pytest.mark.parametrize(
    ("file", "fault", "cause"),
    [
        ("config.json", (401, "RepoNotFound"), "check the name or, for a private model, HF_TOKEN"),
        ("config.json", (401, "GatedRepo"), "gated"),
        ("config.json", (404, "RevisionNotFound"), "no such revision"),
        ("config.json", (403, ""), "status 403"),
        pytest.param("modules.json", (503, ""), "status 503", marks=pytest.mark.slow),  # the client tries again
    ],
)
def test_the_hubs_reason_is_given_and_a_fault_is_not_taken_for_an_absent_file(hub, file, fault, cause):
    hub.faults[file] = fault
    done = hub.locate()
    assert done.returncode == 1 and cause in done.stderr.splitlines()[-1]


@pytest.mark.slow  # the client tries again
def test_with_no_answer_from_the_hub_the_remedy_is_named_and_works(hub, tmp_path):
    edit_json(hub.folder / "config.json", architectures=["AlbertForMaskedLM"])
    hub.locate()
    shutil.rmtree(tmp_path / "hub/models--some--model/.no_exist")  # as transformers leaves it
    hub.hangs_up = True
    assert "HF_HUB_OFFLINE=1" in hub.locate().stderr.splitlines()[-1]
    assert "model.safetensors" in hub.locate(HF_HUB_OFFLINE="1").stdout
