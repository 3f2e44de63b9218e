"""Packing the server's own Python packages as a program that a guest runs."""

import io
import zipfile
from collections.abc import Mapping
from importlib.resources import files


def pack_program(packages: Mapping[str, str], others: Mapping[str, str]) -> bytes:
    """Return a zip file with each package's modules in the given folder, and these other files."""
    modules: dict[str, str | bytes] = {
        f"{folder}/{each.name}": each.read_bytes()
        for package, folder in packages.items()
        for each in files(package).iterdir()
        if each.name.endswith(".py")
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in (modules | dict(others)).items():
            # With no date of its own, the same program always has the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()
