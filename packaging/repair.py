"""Copies a wheel's shared libraries into it with auditwheel, and adds their licences.

usage: python packaging/repair.py WHEEL FOLDER
"""

import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# For each part of the wheel that is not fanhub's: its package on Debian, and the folder that has
# its licence on the manylinux image (see manylinux-libraries).
LIBRARIES = {
    "libhiredis": ("libhiredis-dev", "hiredis"),
    "libzookeeper_mt": ("libzookeeper-mt-dev", "zookeeper"),
    "libcctz": ("libcctz-dev", "cctz"),
    "libssl": ("libssl-dev", "openssl-libs"),
    "libcrypto": ("libssl-dev", "openssl-libs"),
}
HEADERS = [("libboost*-dev", "boost"), ("nlohmann-json3-dev", "nlohmann-json")]
# Debian keeps this text once, and its notices refer to it.
APACHE = Path("/usr/share/common-licenses/Apache-2.0")


def licence_texts(package: str, folder: str) -> list[Path]:
    if texts := sorted(Path("/usr/share/licenses", folder).glob("*")):
        return texts
    for notice in sorted(Path("/usr/share/doc").glob(f"{package}/copyright"), reverse=True):
        return [notice, APACHE] if str(APACHE) in notice.read_text() else [notice]
    sys.exit(f"found no licence for {folder}")


def add_licences(tree: Path) -> None:
    # Each is named like libssl-1a2b3c4d.so.3.
    bundled = {path.name.partition("-")[0] for path in (tree / "fanhub.libs").iterdir()}
    if unknown := bundled - LIBRARIES.keys():
        sys.exit(f"add the licence of {', '.join(unknown)} to {__file__}")
    [licences] = tree.glob("*.dist-info/licenses")
    for package, folder in [*HEADERS, *(LIBRARIES[name] for name in bundled)]:
        (licences / folder).mkdir(exist_ok=True)
        for text in licence_texts(package, folder):
            shutil.copy(text, licences / folder)
    (licences / "pybind11").mkdir()
    for file in importlib.metadata.files("pybind11") or []:
        if file.name == "LICENSE":
            shutil.copy(file.locate(), licences / "pybind11")


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True)


def main(wheel: str, destination: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run("auditwheel", "repair", "--wheel-dir", scratch, wheel)
        run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, *scratch.glob("*.whl"))
        [tree] = (path for path in scratch.iterdir() if path.is_dir())
        add_licences(tree)
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", destination, tree)


if __name__ == "__main__":
    main(*sys.argv[1:])
