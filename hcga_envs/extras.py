"""Importing our optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"this needs {error.name}: install the `{extra}` extra, pip install '.[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None
