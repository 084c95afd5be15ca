import hashlib
import os

from fstlm import digests


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "MIN_CACHED_BYTES", 4)
    hashed, compute = [], digests._compute
    monkeypatch.setattr(digests, "_compute", lambda path: hashed.append(path) or compute(path))
    model = tmp_path / "model"
    model.write_bytes(b"first")
    for _ in range(2):
        assert digests.file_digest(model) == hashlib.sha256(b"first").hexdigest()
    assert len(hashed) == 1

    model.write_bytes(b"other")
    os.utime(model, (0, 0))
    assert digests.file_digest(model) == hashlib.sha256(b"other").hexdigest()


def test_a_digest_needs_no_cache_folder(tmp_path, monkeypatch):
    model = tmp_path / "model"
    model.write_bytes(b"first")
    monkeypatch.setenv("XDG_CACHE_HOME", str(model))
    monkeypatch.setattr(digests, "MIN_CACHED_BYTES", 4)
    assert digests.file_digest(model) == hashlib.sha256(b"first").hexdigest()
