"""A Redis URL or connection string, which Python parses, so libFuzzer comes through Atheris."""

import sys

import atheris

with atheris.instrument_imports(include=["fanhub._options.address", "urllib"]):
    import fanhub
    from fanhub._options.address import parse_address


def fuzz(data):
    try:
        address = parse_address(data.decode(errors="surrogateescape"))
    except fanhub.InvalidValueError:
        return
    assert address is None or address.name


atheris.Setup(sys.argv, fuzz)
atheris.Fuzz()
