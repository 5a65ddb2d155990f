"""Draws the comparison as an SVG: one panel of bars for each kind of work."""

from typing import Any
from xml.sax.saxutils import escape

from benchmarks.report import number

WIDTH, LABELS, LONGEST_BAR, ROW = 720, 180, 420, 24


def draw(works: list[dict[str, Any]]) -> str:
    shapes, y = [], 0
    for work in works:
        better = "shorter" if work["unit"] == "ms" else "longer"
        y += ROW + 8
        shapes.append(
            f'<text x="16" y="{y}"><tspan font-weight="bold">{escape(work["title"])}</tspan>'
            f" ({better} is better)</text>"
        )
        largest = max(row["median"] for row in work["systems"])
        for row in work["systems"]:
            y += ROW
            length = max(1, round(LONGEST_BAR * row["median"] / largest))
            colour = "#0b6bcb" if row["system"] == "Orvanta" else "#9aa4af"
            figure = f"{number(row['median'])} {work['unit']}"
            shapes += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(row["system"])}</text>',
                f'<rect x="{LABELS}" y="{y - 13}" width="{length}" height="17" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{figure}</text>',
            ]
        y += 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" role="img"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            "<title>Orvanta and its peers</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
