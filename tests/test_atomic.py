import errno
import os

import pytest

from denoise_jax.atomic import atomic_path, committing_behind


def write_all(folder, count):
    with committing_behind() as commit:
        for number in range(count):
            with atomic_path(folder / f"{number}.txt", commit) as partial:
                partial.write_text(str(number))


def test_files_that_are_committed_behind_are_all_there_at_the_end(tmp_path):
    write_all(tmp_path, 100)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {f"{at}.txt": str(at) for at in range(100)}


@pytest.mark.parametrize("count", [1, 100])
def test_a_disk_that_fails_late_is_reported_and_leaves_nothing(count, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"Cannot write .*0\.txt: No space"):
        write_all(tmp_path, count)
    assert not list(tmp_path.iterdir())
