#!/usr/bin/env python3
"""Draw docs/speed.svg from the first table of docs/performance.md, whose last column is a ratio."""

import itertools
import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, ROW, TOP = 860, 22, 56
# Where a ratio of 1 lies, and how far a doubling moves a bar's end.
EVEN, OCTAVE = 520, 54
AHEAD, BEHIND, INK, GRID = "#2a6fb0", "#c4511a", "#1f2328", "#d8dee4"


def first_table(page: str) -> list[list[str]]:
    lines = itertools.dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    rows = list(itertools.takewhile(lambda line: line.startswith("|"), lines))[2:]
    return [[cell.strip(" *").replace("`", "") for cell in row.strip("|").split("|")] for row in rows]


def place(ratio: float) -> float:
    return round(EVEN + OCTAVE * math.log2(ratio), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(rows: list[list[str]]) -> str:
    height = TOP + ROW * len(rows) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" '
        f'font-size="13" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(12, 22, "Times as fast as the peer (logarithmic scale)"),
    ]
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{place(ratio)} {TOP - 6}V{height - 8}" stroke="{INK if ratio == 1 else GRID}"/>')
        parts.append(text(place(ratio), TOP - 12, f"{ratio:g}", "middle"))
    device = ""
    for index, (own_device, workload, *_, figure) in enumerate(rows):
        y, end = TOP + ROW * index, place(float(figure))
        if own_device and own_device != device:
            device = own_device
            parts.append(text(12, y + 12, device))
        colour = AHEAD if end >= EVEN else BEHIND
        parts.append(text(190, y + 12, workload))
        parts.append(f'<rect x="{min(EVEN, end)}" y="{y}" width="{abs(end - EVEN):g}" height="14" fill="{colour}"/>')
        parts.append(text(max(EVEN, end) + 6, y + 12, figure))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    (DOCS / "speed.svg").write_text(chart(first_table(page)), encoding="utf-8")
