"""One short error for all the faults of a load into existing buffers."""

from __future__ import annotations

from collections.abc import Sequence

from .._errors import (
    DTypeError,
    Error,
    LoadReport,
    NotFoundError,
    ShapeError,
    TargetError,
    printable,
    some,
)

_MOST_NAMES = 4  # missing ones with a line each, or of a longer list
_MOST_FAULTS = 4  # of one class
_MOST_CANDIDATES = 5000  # difflib takes tens of microseconds to compare two names
_CHECK_OR_TIE = "check the name, or if it shares another target's weights, tie them first"


def name_faults(
    where: str, report: LoadReport, candidates: Sequence[str], remedy: str = ""
) -> list[Error]:
    """The faults of a strict load. ``candidates`` are what a missing name may be a misspelling of.

    Only if nothing is missing is strict=False advised: it would leave those targets as they were.
    """
    _, missing, unexpected = report
    lines = []
    if len(missing) > _MOST_NAMES:
        hint = closest(missing[0], candidates, 1)
        lines.append(
            f"{len(missing)} targets are missing from the file: {some(missing, _MOST_NAMES)}; "
            + (f"the closest to the first: {hint}; " if hint else "")
            + (remedy or "check the names, which .report.missing lists")
        )
    else:
        for name in missing:
            hint = closest(name, candidates, 3)
            lines.append(
                f"{some([name])} is missing from the file; "
                + (f"the closest: {hint}; " if hint else "")
                + (remedy or _CHECK_OR_TIE)
            )
    if unexpected:
        lines.append(
            f"there are no targets for {some(unexpected, _MOST_NAMES)}, which .report.unexpected "
            "lists; " + ("add or rename targets" if missing else "add them, or pass strict=False")
        )
    return [NotFoundError(f"{where}: {line}") for line in lines]


def closest(name: str, candidates: Sequence[str], count: int) -> str:
    import difflib

    matches = difflib.get_close_matches(name, dict.fromkeys(candidates[:_MOST_CANDIDATES]), count)
    return some(matches) if matches else ""


def gather_faults(faults: list[Error], report: LoadReport) -> Error:
    """One error that shows the first few faults of each class, and carries them all."""
    by_class: dict[type[Error], list[Error]] = {}
    for fault in faults:
        by_class.setdefault(type(fault), []).append(fault)
    lines = [f"{len(faults)} faults, so nothing was loaded:"] if len(faults) > 1 else []
    for kind, alike in by_class.items():
        shown = alike if len(alike) <= _MOST_FAULTS + 1 else alike[:_MOST_FAULTS]
        lines += [printable(str(fault)) for fault in shown]
        if hidden := len(alike) - len(shown):
            lines.append(f"and {hidden} more {kind.__name__}s, which .faults lists")
    ranked = (TargetError, NotFoundError, ShapeError, DTypeError, *by_class)
    error = next(kind for kind in ranked if kind in by_class)("\n  ".join(lines))
    error.report, error.faults = report, tuple(faults)
    return error
