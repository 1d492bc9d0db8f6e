"""Make strips of 1 to 8 MNIST digits for the text_lines example: make_strips.py MNIST_FOLDER OUTPUT_FOLDER.

It writes train.tsv and test.tsv with their pictures. Each digit is used once. Needs Pillow.
"""

import gzip
import random
import sys
from pathlib import Path

from PIL import Image

SIDE = 28


def write_strips(stem: Path, output: Path, name: str) -> None:
    pixels = gzip.decompress(Path(f"{stem}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress(Path(f"{stem}-labels-idx1-ubyte.gz").read_bytes())[8:]
    chance, rows = random.Random(name), list[str]()
    unused = chance.sample(range(len(labels)), len(labels))
    (output / name).mkdir(parents=True, exist_ok=True)
    while unused:
        digits = [unused.pop() for _ in range(min(chance.randint(1, 8), len(unused)))]
        strip, left = Image.new("L", (2 * SIDE * len(digits), SIDE)), 0
        for index in digits:
            digit = Image.frombytes("L", (SIDE, SIDE), pixels[index * SIDE * SIDE : (index + 1) * SIDE * SIDE])
            strip.paste(255, (left, 0), digit)
            right, left = left + SIDE, left + chance.randint(20, 32)
        path = f"{name}/{len(rows):05}.png"
        strip.crop((0, 0, right, SIDE)).save(output / path)
        rows.append(f"{path}\t{''.join(str(labels[index]) for index in digits)}\n")
    (output / f"{name}.tsv").write_text("".join(rows))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for prefix, part in [("train", "train"), ("t10k", "test")]:
        write_strips(Path(sys.argv[1]) / prefix, Path(sys.argv[2]), part)
