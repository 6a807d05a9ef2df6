"""Draw the README's picture: python benchmarks/picture.py"""

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

import quality
import svmap
from harness import ROOT

GAP, TITLE, LEGEND = 12, 28, 130
SHOWN = {"With a 5 × 5 majority filter": "Random forest and majority filter", "svmap": "svmap"}


def main():
    (case,) = quality.raleigh()
    files = (ROOT / "sample_data" / name for name in ("raleigh.tif", "training_mask.tif"))
    legend = svmap.extract(*files, classes=dict(enumerate(quality.COVERS, 1))).legend
    classes = legend.colored({}).classes
    colors = np.array([(0, 0, 0), *(ImageColor.getrgb(own.color) for own in classes)], np.uint8)
    stretched = (np.interp(b, np.nanpercentile(b, (2, 98)), (0, 1)) for b in case.image[2::-1])
    panels = {"Landsat 7": (255 * np.nan_to_num(np.dstack([*stretched])) ** 0.65).astype(np.uint8)}
    maps = quality.maps(case, 1)
    for name, title in SHOWN.items():
        panels[f"{title}: {quality.scores(case, maps[name])[0]:.1%} right"] = colors[maps[name]]

    valid = Image.fromarray(~np.isnan(case.image).any(axis=0))
    box, font = valid.getbbox(), ImageFont.load_default(17)
    width, height = valid.crop(box).size
    picture = Image.new("RGB", (3 * (width + GAP) + LEGEND, TITLE + height), "white")
    draw = ImageDraw.Draw(picture)
    for number, (title, values) in enumerate(panels.items()):
        left = number * (width + GAP)
        picture.paste(Image.fromarray(values).crop(box), (left, TITLE), valid.crop(box))
        draw.text((left + 8, 3), title, "black", font)
    for row, entry in enumerate(classes):
        left, top = 3 * (width + GAP), TITLE + 26 * row
        draw.rectangle((left, top, left + 16, top + 16), entry.color)
        draw.text((left + 24, top - 2), entry.name, "black", font)
    picture.save(ROOT / "docs/demo.webp", quality=88)


if __name__ == "__main__":
    main()
