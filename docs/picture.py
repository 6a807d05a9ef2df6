"""Draw the README's picture from the demo's results: python docs/picture.py"""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).parents[1]
GAP, LEGEND = 12, 130


def main():
    classes = json.loads((ROOT / "results/summary.json").read_bytes())["classes"]
    with np.load(ROOT / "results/.svmap/previews/raleigh.npz") as preview:
        image, codes = Image.fromarray(preview["image"]), preview["class"]
    colors = np.zeros((256, 4), np.uint8)
    for entry in classes:
        colors[entry["code"]] = *bytes.fromhex(entry["color"][1:]), 255
    parts = [part.crop(image.getbbox()) for part in (image, Image.fromarray(colors[codes]))]

    width, height = parts[0].size
    picture = Image.new("RGB", (2 * (width + GAP) + LEGEND, height), "white")
    for number, part in enumerate(parts):
        picture.paste(part, (number * (width + GAP), 0), part)
    draw, left = ImageDraw.Draw(picture), 2 * (width + GAP)
    for row, entry in enumerate(classes):
        top = 10 + 26 * row
        draw.rectangle((left, top, left + 16, top + 16), entry["color"])
        draw.text((left + 24, top - 1), entry["name"], "black", ImageFont.load_default(16))
    picture.save(ROOT / "docs/demo.webp", quality=88)


if __name__ == "__main__":
    main()
