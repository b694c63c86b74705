from albert_tf.storage.remote import Mirror
from albert_tf.training.run_files import LOCK
from tests.checks import written


def test_a_remote_folder_comes_with_its_subfolders_and_the_lock_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    written(tmp_path / "bucket" / "2024" / "05" / "a.txt", "deep")
    mirror = Mirror(f"file://{tmp_path}/bucket")
    lock, stale = written(mirror.path / LOCK, ""), written(mirror.path / "old" / "b.txt", "")
    assert (mirror.pull() / "2024" / "05" / "a.txt").read_text() == "deep"
    assert lock.exists() and not stale.exists()
