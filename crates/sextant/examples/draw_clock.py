"""Draws clock.png, the picture that the README classifies. Needs Pillow."""

import math
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SIDE = 1024
CENTRE = SIDE / 2


def at(turns: float, radius: float) -> tuple[float, float]:
    return CENTRE + radius * math.sin(turns * math.tau), CENTRE - radius * math.cos(turns * math.tau)


def main() -> None:
    image = Image.new("RGB", (SIDE, SIDE), "#c9d3d0")
    draw = ImageDraw.Draw(image)
    draw.circle((CENTRE, CENTRE), 440, fill="white", outline="#4a2f1b", width=36)
    for minute in range(60):
        draw.line([at(minute / 60, 365), at(minute / 60, 390)], "black", 4 if minute % 5 else 12)
    for hour in range(1, 13):
        draw.text(at(hour / 12, 305), str(hour), "black", ImageFont.load_default(92), anchor="mm")
    for turns, length, width, colour in [(0.845, 190, 22, "black"), (0.14, 290, 14, "black"), (0.58, 320, 5, "red")]:
        draw.line([at(turns, -45), at(turns, length)], colour, width)
    draw.circle((CENTRE, CENTRE), 18, fill="black")
    image.reduce(4).save(Path(__file__).with_name("clock.png"), optimize=True)


if __name__ == "__main__":
    main()
