"""Imports the libraries that come with extras."""

import importlib
from typing import Any

from fanhub._errors import MissingExtraError


def need(module: str, extra: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise MissingExtraError(
            f"this needs {package}, which comes with fanhub's extra {extra!r}: "
            f"pip install 'fanhub[{extra}]'"
        ) from None
