"""The chart: each reader's speed as a multiple of h5py's, in groups, in two columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from ..case import H5FAST, H5PY
from . import figures
from .figures import Record, Result

#: Within a column: where 1x and the largest gain are drawn.
COLUMN, ORIGIN, END = 470, 272, 422
TOP, PITCH = 84, 19
_STYLE = """
text { font-family: Helvetica, Arial, "Liberation Sans", "DejaVu Sans", sans-serif }
text { font-size: 12px; fill: #1f2328 }
.title { font-size: 17px; font-weight: 600 }
.bold { font-weight: 600 }
.ours { font-weight: 600; fill: #0b5cad }
.small { font-size: 11px; fill: #59636e }
"""
_OURS, _THEIRS, _GRID, _AXIS = "#4a9be8", "#9a3412", "#e6e9ed", "#59636e"
_TITLE = "Reading speed, as a multiple of h5py's"

Groups = list[tuple[str, list[Result]]]


def draw(record: Record) -> str | None:
    results = [r for r in figures.timed(record, "warm") if r["baseline"] == H5PY]
    groups = list(figures.grouped([r for r in results if figures.speed_up(r)]).items())
    if not groups:
        return None
    most = max(10, *(_gain(r, c) for r in results for c in (H5FAST, *figures.others(r))))
    split = min(
        range(len(groups), 0, -1), key=lambda i: max(map(_height, (groups[:i], groups[i:])))
    )
    columns = [column for column in (groups[:split], groups[split:]) if column]
    width, height = 2 * COLUMN, TOP + max(map(_height, columns)) + 24

    caption = f"Warm cache, {results[0]['threads']} threads, {record['hardware']['Processor']}."
    parts = [
        f"<title>{escape(_TITLE)}</title><style>{_STYLE}</style>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        _text(16, 30, _TITLE, "title"),
        _text(16, 49, f"{caption} The scale is logarithmic.", "small"),
        _bar(COLUMN + 90, COLUMN + 108, 39) + _text(COLUMN + 114, 49, "h5fast", "small"),
        _dot(COLUMN + 176, 45),
        _text(COLUMN + 185, 49, "the fastest other reader, where one beats h5py", "small"),
    ]
    for index, column in enumerate(columns):
        parts += [f'<g transform="translate({index * COLUMN})">', *_column(column, most), "</g>"]
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size}>\n{body}\n</svg>\n'


def _height(groups: Groups) -> int:
    return sum(PITCH * (len(results) + 1) + 8 for _, results in groups)


def _column(groups: Groups, most: float) -> Iterator[str]:
    def x(gain: float) -> float:
        # A loss runs to the left of h5py's line, but stops short of the label.
        return round(ORIGIN + max(-10, (END - ORIGIN) * math.log(gain, most)), 1)

    bottom = TOP + _height(groups) - 8
    for tick in (tick for tick in (1, 3, 10, 30, 100) if tick <= most):
        colour, label = (_AXIS, "h5py") if tick == 1 else (_GRID, f"{tick}x")
        yield f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="{colour}"/>'
        yield _text(x(tick), TOP - 5, label, "small", "middle")
        yield _text(x(tick), bottom + 14, label, "small", "middle")
    y = TOP
    for heading, results in groups:
        yield _text(16, y + 12, heading, "bold")
        for result in results:
            y += PITCH
            gain, rival = _gain(result, H5FAST), _gain(result, figures.others(result)[0])
            yield _text(ORIGIN - 14, y + 10, result["title"], anchor="end")
            yield _bar(*sorted((ORIGIN, x(gain))), y)
            if rival > 1:
                yield _dot(x(rival), y + 6)
            label = f"{gain:.1f}x" if gain < 20 else f"{gain:.0f}x"
            yield _text(x(max(gain, rival)) + 7, y + 10, label, "ours")
        y += PITCH + 8


def _gain(result: Result, contender: str) -> float:
    return figures.ratio(figures.samples(result, H5PY), figures.samples(result, contender)).value


def _bar(start: float, end: float, y: float) -> str:
    return f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="12" fill="{_OURS}"/>'


def _dot(x: float, y: float) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3.5" fill="{_THEIRS}" stroke="#fff"/>'


def _text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    style = f' class="{style}"' if style else ""
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'
