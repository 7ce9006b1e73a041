"""Finding a user's code by name."""

import importlib
import pkgutil
import sys
from pathlib import Path
from typing import Any

import hcga_envs

USER_PACKAGES: set[str] = set()  # those loaded by name, so that an error can point into them


def search_in(folder: Path | None) -> None:
    """Let users' modules be imported from `folder` and the current one."""
    for place in (str(folder or Path.cwd()), str(Path.cwd())):
        if place not in sys.path:
            sys.path.append(place)  # last, so that a stray random.py shadows nothing


def load_module(name: str, folder: Path | None = None) -> None:
    search_in(folder)
    name = name.removesuffix(".py")
    USER_PACKAGES.add(name.partition(".")[0])
    importlib.import_module(name)


def load_object(name: str, folder: Path | None = None) -> Any:
    """Import `module:name`."""
    module, colon, attribute = name.partition(":")
    if not (module and colon and attribute):
        raise ValueError(f"expected module:name, got {name!r}")
    load_module(module := module.removesuffix(".py"), folder)
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except AttributeError as error:
        if error.name not in attribute.split("."):  # from the user's own property or __getattr__
            raise
        raise ValueError(f"module {module!r} has no {attribute!r}") from None


def load_family(
    name: str, mu: Any = None, folder: Path | None = None, /, **options: Any
) -> "hcga_envs.Family":
    """Build a family. As for `gym.make`, `module:id` first imports the module that registers it."""
    module, _, family_id = name.rpartition(":")
    if module:
        load_module(module, folder)
    return hcga_envs.family(family_id, mu, **options)
