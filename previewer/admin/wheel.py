"""The running previewer as a wheel, however it was installed.

The same code gives the same bytes.
"""

import base64
import hashlib
import tomllib
import zipfile
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from previewer import __version__

CHECKOUT_FILE = Path(__file__).parents[2] / "pyproject.toml"
CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
_WHEEL = "Wheel-Version: 1.0\nGenerator: previewer\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    info = f"previewer-{__version__}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: previewer\nVersion: {__version__}"]
    metadata += [f"Requires-Dist: {each}" for each in requirements()]
    contents = {
        f"{info}/METADATA": "".join(f"{line}\n" for line in metadata).encode(),
        f"{info}/WHEEL": _WHEEL.encode(),
        f"{info}/entry_points.txt": b"[console_scripts]\npreviewer = previewer.cli:main\n",
    }
    root = Path(str(files("previewer")))
    for file in root.rglob("*"):
        if file.is_file() and file.suffix != ".pyc":
            contents[f"previewer/{file.relative_to(root)}"] = file.read_bytes()
    record = [
        f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in sorted(contents.items())
    ]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = folder / f"previewer-{__version__}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in sorted(contents.items()):
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return path


def requirements() -> list[str]:
    """Return the libraries that previewer needs, from pyproject.toml in a checkout.

    After a `git pull`, an editable install has the new code but the old metadata.
    """
    if CHECKOUT_FILE.exists() and CHECKOUT_FILE.parent.name != "site-packages":
        return list(tomllib.loads(CHECKOUT_FILE.read_text())["project"]["dependencies"])
    return [each for each in distribution("previewer").requires or () if "extra ==" not in each]


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
