"""The README's chart: each reader's speed as a multiple of h5py's."""

from __future__ import annotations

import math
from html import escape

from ..case import H5FAST, H5PY
from . import figures
from .figures import Record, Result

WIDTH, LEFT, RIGHT, TOP, PITCH = 840, 270, 710, 96, 34
_STYLE = """
text { font-family: Helvetica, Arial, "Liberation Sans", "DejaVu Sans", sans-serif }
text { font-size: 13px; fill: #1f2328 }
.title { font-size: 17px; font-weight: 600 }
.value { font-weight: 600 }
.small { font-size: 11px; fill: #59636e }
"""
_OURS, _THEIRS, _GRID, _AXIS = "#0b6bcb", "#b6bec8", "#e6e9ed", "#59636e"


def draw(record: Record) -> str | None:
    results = [
        result
        for result in record["results"]
        if result["mode"] == "warm" and result["baseline"] == H5PY and figures.speed_up(result)
        if result["row"] not in ("import", "first-tensor")
    ]
    if not results:
        return None
    # The scale is linear, so that lengths compare. One far outlier is cut short, and marked so.
    gains = sorted(_gain(result, H5FAST) for result in results)
    longest = gains[-2] * 1.15 if len(gains) > 2 and gains[-1] > 2 * gains[-2] else gains[-1]
    step = next(s for s in (1, 2, 5, 10, 20, 50, 100, math.ceil(longest)) if longest / s <= 8)
    most = math.ceil(longest / step) * step
    bottom = TOP + PITCH * len(results)

    def x(gain: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * min(gain, most) / most, 1)

    title = "Reading speed, as a multiple of h5py's"
    threads = results[0]["threads"]
    caption = f"Warm cache, {threads} threads. {record['hardware']['Processor']}. Longer is faster."
    parts = [
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f'<rect width="{WIDTH}" height="{bottom + 36}" rx="6" fill="#fff"/>',
        _text(20, 30, title, "title"),
        _text(20, 49, caption, "small"),
        _bar(LEFT, LEFT + 18, 67, 10, _OURS) + _text(LEFT + 24, 76, "h5fast", "small"),
        _bar(LEFT + 80, LEFT + 98, 69, 7, _THEIRS),
        _text(LEFT + 104, 76, "the fastest other reader, where one beats h5py", "small"),
    ]
    for tick in range(0, most + 1, step):
        parts.append(f'<path d="M{x(tick)} {TOP - 6}V{bottom}" stroke="{_GRID}"/>')
        if tick > 1 and x(tick) - x(1) > 30:
            parts.append(_text(x(tick), bottom + 17, f"{tick}x", "small", "middle"))
    parts.append(f'<path d="M{x(1)} {TOP - 6}V{bottom + 4}" stroke="{_AXIS}"/>')
    parts.append(_text(x(1), bottom + 17, "h5py", "small", "middle"))

    for index, result in enumerate(results):
        y, rival = TOP + PITCH * index, figures.others(result)[0]
        parts.append(_text(LEFT - 12, y + 12, result["title"], anchor="end"))
        bars = [(_gain(result, H5FAST), y, 14, _OURS, "value", "")]
        if rival != H5PY:
            bars.append((_gain(result, rival), y + 16, 8, _THEIRS, "small", f" {rival}"))
        for gain, top, height, colour, style, name in bars:
            end = x(gain)
            parts.append(_bar(LEFT, end, top, height, colour))
            if gain > most:
                cut = f"M{end - 22} {top + height + 1}l7 -{height + 2}"
                parts.append(f'<path d="{cut}" stroke="#fff" stroke-width="4"/>')
            label = (f"{gain:.1f}x" if gain < 20 else f"{gain:.0f}x") + name
            parts.append(_text(max(end, x(1)) + 6, top + height / 2 + 4.5, label, style))

    size = f'width="{WIDTH}" height="{bottom + 36}" viewBox="0 0 {WIDTH} {bottom + 36}"'
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size}>\n{body}\n</svg>\n'


def _gain(result: Result, contender: str) -> float:
    return figures.ratio(figures.samples(result, H5PY), figures.samples(result, contender)).value


def _bar(start: float, end: float, y: float, height: float, colour: str) -> str:
    size = f'width="{end - start:.1f}" height="{height}"'
    return f'<rect x="{start}" y="{y}" {size} rx="1.5" fill="{colour}"/>'


def _text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    style = f' class="{style}"' if style else ""
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'
