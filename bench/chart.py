"""Draws the figures of the speed benchmark as SVG."""

from html import escape

COLOURS = ("#0969da", "#8250df", "#d4a72c", "#8c959f")
LABEL_WIDTH = 300
BAR_WIDTH = 340
BAR_HEIGHT = 12
GAP = 10


def text(x: float, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + BAR_HEIGHT - 2}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: int, y: int, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR_HEIGHT - 1}" fill="{colour}"/>'


def draw(rows: dict[str, dict[str, float]]) -> str:
    """A group of bars for each row, which has a figure for each program. Each group has its own scale."""
    colours = dict(zip(next(iter(rows.values())), COLOURS, strict=False))
    parts = [text(LABEL_WIDTH - GAP, GAP, "Tokens a second", "end")]
    for index, (program, colour) in enumerate(colours.items()):
        x = LABEL_WIDTH + 100 * index
        parts += [bar(x, GAP, BAR_HEIGHT, colour), text(x + BAR_HEIGHT + 4, GAP, program)]
    y = 2 * GAP + BAR_HEIGHT
    for work, figures in rows.items():
        parts.append(text(LABEL_WIDTH - GAP, y, work, "end"))
        for program, figure in figures.items():
            width = BAR_WIDTH * figure / max(figures.values())
            parts += [
                bar(LABEL_WIDTH, y, width, colours[program]),
                text(LABEL_WIDTH + width + 4, y, f"{figure:,.0f}"),
            ]
            y += BAR_HEIGHT
        y += GAP
    size = f'width="{LABEL_WIDTH + BAR_WIDTH + 50}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
