"""A model's word vectors, from a folder or from the Hugging Face hub.

Run as a program, this downloads the default model and keeps only its table.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from tracegrade.core.errors import BadInput
from tracegrade.core.meaning.vectors import WordTable

MODEL = "all-MiniLM-L6-v2"  # Apache-2.0

_REPOSITORY = f"sentence-transformers/{MODEL}"
_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
_TENSORS = ("embeddings", "embedding.weight", "embeddings.word_embeddings.weight")
_RETRY_SECONDS = 3600
_ANSWER_SECONDS, _DOWNLOAD_SECONDS = 5, 900


def read_table(folder: Path) -> WordTable:
    from safetensors import SafetensorError, safe_open

    try:
        model = json.loads((folder / _TOKENIZER).read_bytes())["model"]
        with safe_open(folder / _WEIGHTS, "np") as weights:
            names = [name for name in _TENSORS if name in set(weights.keys())]
            if model["type"] != "WordPiece" or not names:
                raise ValueError("it holds no table of WordPiece vectors")
            vectors = weights.get_tensor(names[0])
        if vectors.ndim != 2 or len(vectors) <= max(model["vocab"].values()):
            raise ValueError("its vocabulary and its vectors do not match")
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise BadInput(f"TRACEGRADE_VECTORS: cannot use the model in {folder}: {error}") from None
    return WordTable(folder.name, model["vocab"], vectors)


def start_download(folder: Path) -> threading.Thread | None:
    """In a process of its own, which leaves no memory behind. None if one was tried within the hour."""
    tried = folder.with_name(f"{folder.name}.log")
    try:
        if tried.exists() and time.time() - tried.stat().st_mtime < _RETRY_SECONDS:
            return None
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tried.open("wb") as log:
            command = [sys.executable, "-m", __name__, str(folder)]
            env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
    except OSError:  # such as a read-only home; n-grams need no file
        return None
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    return waiter


def _download(folder: Path) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from safetensors.numpy import save_file

    # One short try first: a download retries for long, and would hold up a command where there is no route.
    address = hf_hub_url(_REPOSITORY, _TOKENIZER, revision=_REVISION)
    get_hf_file_metadata(address, token=False, timeout=_ANSWER_SECONDS)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        whole, kept = Path(scratch, "whole"), Path(scratch, "kept")
        for name in _TOKENIZER, _WEIGHTS:
            hf_hub_download(_REPOSITORY, name, revision=_REVISION, local_dir=whole, token=False)
        kept.mkdir()
        vectors = read_table(whole).vectors
        # Only directions matter, so a byte for each number will do, and the scale need not be kept.
        in_bytes = np.rint(vectors * (127 / np.abs(vectors).max())).astype(np.int8)
        save_file({_TENSORS[0]: in_bytes}, kept / _WEIGHTS)
        shutil.copy(whole / _TOKENIZER, kept)
        kept.rename(folder)  # so that a reader finds all of it or nothing


if __name__ == "__main__":
    import signal

    signal.signal(signal.SIGALRM, lambda *_: sys.exit("the download took too long"))
    signal.alarm(_DOWNLOAD_SECONDS)
    _download(Path(sys.argv[1]))
