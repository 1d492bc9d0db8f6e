"""The library's help names the command's flags and Rust's paths. Python has calls and keywords in their place."""

import re
from collections.abc import Callable

# A pattern, and what Python says. The first that matches a phrase prevails.
_WORDS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"ask for --random-weights", "call `model.randomize_weights()`"),
    (r"with --weights", "with `weights=`"),
    (r"--shape (.+)=([\dx]+)$", lambda it: f"`model.set_input_shape({it[1]!r}, [{it[2].replace('x', ', ')}])`"),
    (r"with --resize or --crop", "with `resize=` or `crop=` in `model.preprocessing`"),
    (r"--resize (\d+)x(\d+)", r"`Preprocessing(resize=(\1, \2))`"),
    (r"--(resize|crop) (\d+)", r"`Preprocessing(\1=\2)`"),
    (r"--mean A,B,C", "`Preprocessing(mean=(A, B, C))`"),
    (r"--train-data to `sextant train --solver`", "`data=` to `Trainer.from_solver`"),
    (r"--test-data to `sextant train --solver`", "`test_data=` to `Trainer.from_solver`"),
    (r"--data to `sextant test`", "`data=` to `Evaluator`"),
    (r"--(train-)?data\b", "`data=`"),
    (r"--max-iter\b", "`iterations=`"),
    (r"--batch-size\b", "`batch_size=`"),
    (r"--(crop|output|window)\b", r"`\1=`"),
    (r"`sextant (run|classify|detect)`", r"`model.\1`"),
    (r"`sextant (series|speech) train`", r"`sextant.\1.Trainer`"),
    (r"`sextant (devices|doctor)`", r"`sextant.\1()`"),
    (r"`sextant doctor --device (\S+)`", r"`sextant.doctor('\1')`"),
    (r"`Builder::output`", "`Builder.output`"),
    (r"with `Model::set_alphabet`", "by assigning `model.alphabet`"),
    (r"`ctc::split` takes a batch apart", "give one sample of a batch, such as `logits[:length, sample]`"),
]


def in_python(help: str) -> str:
    """The same advice, for a caller in Python."""
    for pattern, words in _WORDS:
        help = re.sub(pattern, words, help)
    return help
