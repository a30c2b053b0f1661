"""Packed recordings and collections are never taken for raw samples."""

import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab.controller.cli.modem import modem
from pinchlab.drivers.radio.sigmf import open_sigmf
from tests.drivers.radio.signals import read_one

SAMPLES = np.random.default_rng(0).normal(size=2**14).astype("<f4").tobytes()


def tarred():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        (item := tarfile.TarInfo("a/a.sigmf-data")).size = len(SAMPLES)
        archive.addfile(item, io.BytesIO(SAMPLES))
    return file.getvalue()


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a/a.sigmf-data", SAMPLES)
    return file.getvalue()


FILES = {
    "a.sigmf.gz": (lambda: gzip.compress(tarred()), "packed as .gz .* unpack it"),
    "a.sigmf.xz": (lambda: lzma.compress(tarred()), "packed as .xz .* unpack it"),
    "A.SIGMF.ZIP": (zipped, "packed as .zip .* unpack it"),
    "a.sigmf-data.xz": (lambda: lzma.compress(SAMPLES), "packed as .xz"),
    "a.sigmf-collection": (lambda: b'{"collection": {}}', "collection lists recordings"),
    "a.cf32.xz": (lambda: lzma.compress(SAMPLES), "not raw complex64; unpack it"),
    "a.tar": (tarred, "not raw complex64; unpack it"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_reader_of_samples_names_the_cause(tmp_path, name):
    content, cause = FILES[name][0](), FILES[name][1]
    # A whole number of samples, so that the size gives nothing away.
    (path := tmp_path / name).write_bytes(content + b"\0" * (-len(content) % 8))
    with pytest.raises(InputError, match=cause):
        read_one(path)
    with pytest.raises(InputError, match=cause):
        open_sigmf(path)
    with pytest.raises(InputError, match=cause):
        arguments = ["decode", str(path), str(tmp_path / "out")]
        CliRunner().invoke(modem, arguments, catch_exceptions=False)
