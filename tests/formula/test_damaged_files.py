"""A damaged file is refused, before anything that it claims is allocated."""

import json
import zipfile

import pytest

import copmodels as cm


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, change(content) if name == member else content)


@pytest.fixture
def path(data, tmp_path):
    cm.copreg("y ~ x", data).fit().save(tmp_path / "fit")
    return tmp_path / "fit"


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (120, }",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (10000000000000,)}",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (60,)}",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (-1, -120)}",
        "{'descr': '|V0', 'fortran_order': False, 'shape': (10000000000000,)}",
        "{'descr': '|O', 'fortran_order': False, 'shape': (120,)}",
    ],
)
def test_a_damaged_array_header(path, header):
    rewrite(path, "0.npy", lambda content: content[:10] + header.ljust(117).encode() + content[127:])
    with pytest.raises(cm.InputError, match="damaged"):
        cm.load(path)


def test_an_enormous_index(path):
    def lengthen(content):
        document = json.loads(content)
        document["state"]["model"]["sample"]["index"]["values"] = [0, 10**13, 1]
        return json.dumps(document)

    rewrite(path, "copmodels.json", lengthen)
    with pytest.raises(cm.InputError, match="damaged"):
        cm.load(path)
