import os
import stat

import pytest

from copmodels.files import replacing


def test_a_file_is_written_beside_its_target_and_nothing_is_left(tmp_path):
    # On Windows a file keeps the permissions of the folder that it was made in.
    with replacing(tmp_path / "f") as scratch:
        assert scratch.parent == tmp_path.resolve()
        scratch.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "f") as scratch:
        scratch.write_text("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


@pytest.mark.skipif(os.name != "posix", reason="modes are those of POSIX")
def test_a_new_file_has_the_usual_mode_and_an_old_one_keeps_its_own(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "private").touch(0o600)
    for name, like in (("new", "usual"), ("private", "private")):
        expected = stat.S_IMODE((tmp_path / like).stat().st_mode)
        with replacing(tmp_path / name) as scratch:
            assert stat.S_IMODE(scratch.stat().st_mode) == expected
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == expected
