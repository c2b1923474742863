import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.support.waiting import eventually
from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.word_table import MODEL, start_download
from tracegrade.core.errors import BadInput
from tracegrade.core.meaning.groups import Grouping
from tracegrade.core.meaning.vectors import vectors_name
from tracegrade.features.meaning.tables import word_table


def write_model(folder):
    folder.mkdir(parents=True)
    vocabulary = {"refund": 0, "reimburse": 1, "##ment": 2, "parcel": 3}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"type": "WordPiece", "vocab": vocabulary}}))
    save_file({"embeddings": np.float32([[1, 0], [1, 0], [0.1, 0], [0, 1]])}, folder / "model.safetensors")


def test_a_folders_model_joins_words_that_share_no_spelling(tmp_path):
    write_model(tmp_path / "tiny")
    table = word_table(read_settings(vectors=str(tmp_path / "tiny")))
    texts = ["refund", "parcel", "reimbursement"]
    assert vectors_name(table) == "tiny and hashed n-grams"
    assert sorted(group.members for group in Grouping(texts, table).groups) == [[0, 2], [1]]
    assert len(Grouping(texts, None).groups) == 3


def test_a_folder_without_a_model_is_refused_by_name(tmp_path):
    with pytest.raises(BadInput, match=r"TRACEGRADE_VECTORS.*tokenizer\.json"):
        word_table(read_settings(vectors=str(tmp_path)))


def test_a_hub_that_does_not_answer_holds_nothing_up(tmp_path, monkeypatch):
    asked, may_answer = threading.Event(), threading.Event()

    class SlowHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.set()
            may_answer.wait(60)
            self.send_error(403)

        do_GET = do_HEAD

    settings, log = read_settings(vectors="hub", home=tmp_path), tmp_path / "vectors" / f"{MODEL}.log"
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        assert word_table(settings) is None
        assert asked.wait(60)  # the download is under way, and the caller has long gone on
        assert start_download(tmp_path / "vectors" / MODEL) is None  # nor is it tried twice
        may_answer.set()
        eventually(lambda: "403" in log.read_text())
        hub.shutdown()
    assert word_table(settings) is None
    write_model(tmp_path / "vectors" / MODEL)
    assert word_table(settings).name == MODEL


def test_a_hub_that_cannot_be_reached_is_tried_once(tmp_path, monkeypatch):
    tries = []

    class Unreachable(BaseHTTPRequestHandler):
        def handle(self):
            tries.append(self.rfile.readline())  # and hangs up

    with ThreadingHTTPServer(("127.0.0.1", 0), Unreachable) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        assert word_table(read_settings(vectors="hub", home=tmp_path), patience=120) is None
        hub.shutdown()
    assert sum(b"tokenizer.json" in line for line in tries) == 1
