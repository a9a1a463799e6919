"""Optional packages, imported when they are first used."""

import importlib
from typing import Any

__all__: list[str] = []


def load(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f'in gefl\'s folder, run pip install ".[{extra}]"'
        raise ValueError(f"{purpose} needs the package {error.name}: {remedy}") from None
