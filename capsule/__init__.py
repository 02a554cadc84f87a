"""Pre-registered tests of single-cell foundation models against a plain baseline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from capsule.errors import InputError, MismatchError, UnavailableError

if TYPE_CHECKING:
    from capsule.cache_entries import cache
    from capsule.checking import check
    from capsule.comparison import compare
    from capsule.embedding import embed
    from capsule.fetching import fetch
    from capsule.planning import power
    from capsule.plans.locking import lock
    from capsule.representations import compare_representations
    from capsule.scaffold import init
    from capsule.study import run
    from capsule.verification.rendering_again import render_report
    from capsule.verification.verifying import verify

__all__ = [
    "InputError",
    "MismatchError",
    "UnavailableError",
    "cache",
    "check",
    "compare",
    "compare_representations",
    "embed",
    "fetch",
    "init",
    "lock",
    "power",
    "render_report",
    "run",
    "verify",
]

# Imported on first use, so that each function pays only for the libraries that it needs.
_HOMES = {
    "cache": "cache_entries",
    "check": "checking",
    "compare": "comparison",
    "compare_representations": "representations",
    "embed": "embedding",
    "fetch": "fetching",
    "init": "scaffold",
    "lock": "plans.locking",
    "power": "planning",
    "render_report": "verification.rendering_again",
    "run": "study",
    "verify": "verification.verifying",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'capsule' has no attribute {name!r}")
    return getattr(import_module(f"capsule.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
