"""Checks an installed wheel: that it brings its libraries and their licences, and that its demo
runs. Run it with that environment's Python, outside the checkout."""

import importlib.metadata
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import fanhub

# What fanhub needs of the system: manylinux promises each of these.
SYSTEM = {"ld-linux-x86-64", "ld-linux-aarch64", "libc", "libm", "libdl", "libpthread", "librt",
          "libstdc++", "libgcc_s", "libz"}  # fmt: skip
LICENCES = {"boost", "hiredis", "nlohmann-json", "openssl-libs", "pybind11", "zookeeper"}
PACKAGE = Path(fanhub.__file__).resolve().parent


def check_libraries() -> None:
    assert PACKAGE.is_relative_to(Path(sys.prefix).resolve()), f"{PACKAGE} is not the installed one"
    [core] = PACKAGE.glob("_core.*.so")
    listing = subprocess.run(["ldd", core], capture_output=True, text=True, check=True).stdout
    assert "not found" not in listing, listing
    paths = {Path(path).resolve() for path in re.findall(r"=> (\S+)", listing)}
    own = {path for path in paths if path.parent == PACKAGE.parent / "fanhub.libs"}
    foreign = {path for path in paths - own if path.name.partition(".so")[0] not in SYSTEM}
    assert not foreign, f"these come from the system: {foreign}"
    loaded = Path("/proc/self/maps").read_text()
    assert own, listing
    assert all(str(path) in loaded for path in own), loaded
    print("bundled:", *sorted(path.name for path in own))


def check_files() -> None:
    files = importlib.metadata.files("fanhub") or []
    assert {file.parts[2] for file in files if file.parts[1:2] == ("licenses",)} >= LICENCES
    assert (PACKAGE / "py.typed").exists()
    assert (PACKAGE / "_core/__init__.pyi").exists()


def check_demo() -> None:
    command = [str(Path(sys.executable).with_name("fanhub")), "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert demo.stdout
            url = next(match[0] for line in demo.stdout if (match := re.search(r"http\S+/", line)))
            with urlopen(url, timeout=20) as page:
                assert b"<title>" in page.read()
            with urlopen(f"{url}sse?topic=1", timeout=20) as events:
                line = next(line for line in events if b"DeviceId" in line)
            print("the demo sent:", json.loads(line.removeprefix(b"data:")))
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0, demo.returncode


check_libraries()
check_files()
check_demo()
