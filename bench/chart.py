"""A bar for the slowest way in of each row, on a logarithmic axis, with its target, as SVG."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP = 960, 380, 110, 56
BAR, GAP = 11, 6
COLOURS = {"C": "#0072b2", "Python": "#e69f00", "command": "#009e73"}


def text(x, y, words, anchor="start", size=12):
    position = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {position} font-size="{size}">{escape(words)}</text>'


def box(x, y, width, height, colour):
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def legend():
    yield text(10, 20, "Times faster than the peer, by the slowest way in", size=14)
    for place, (name, colour) in enumerate([*COLOURS.items(), ("target", "black")]):
        x = LEFT + 100 * place
        yield box(x, 10, 2 if name == "target" else BAR, BAR, colour)
        yield text(x + BAR + 4, 20, name)


def slowest(row):
    rated = {way: side for way, side in row["ours"].items() if side["ratio"]}
    return min(rated.items(), key=lambda item: item[1]["ratio"])


def bar(key, row, y, x_of, figure):
    way, side = slowest(row)
    end, target = x_of(side["ratio"]), x_of(row["target_ratio"])
    remark = "" if side["verdict"] == "met" else f" {side['verdict']}"
    yield text(LEFT - 8, y + BAR - 1, f"{row['title']} ({key})", "end")
    yield box(LEFT, y, end - LEFT, BAR, COLOURS[way])
    yield text(max(end, target) + 5, y + BAR - 2, f"{figure(side['ratio'])}x{remark}", size=10)
    yield box(target - 1, y - 2, 2, BAR + 4, "black")


def draw(rows, figure):
    races = {key: row for key, row in rows.items() if row["kind"] == "race"}
    ratios = [slowest(row)[1]["ratio"] for row in races.values()]
    decades = math.log10(max([10, *ratios, *(row["target_ratio"] for row in races.values())]))

    def x_of(ratio):
        return LEFT + (WIDTH - LEFT - RIGHT) * max(0, math.log10(ratio)) / decades

    shapes, y = [], TOP
    for key, row in races.items():
        shapes += bar(key, row, y, x_of, figure)
        y += BAR + GAP
    grid = []
    for ratio in (10**power for power in range(int(decades) + 1)):
        grid.append(box(x_of(ratio), TOP - 6, 1, y - TOP + 6, "#dddddd"))
        grid.append(text(x_of(ratio), TOP - 10, f"{ratio:,}x", "middle"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" '
        'font-family="sans-serif">'
    )
    return "\n".join(
        [opening, box(0, 0, WIDTH, y, "white"), *legend(), *grid, *shapes, "</svg>", ""]
    )
