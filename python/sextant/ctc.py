"""Decoding for connectionist temporal classification, forced alignment and error rates. They need no model.

Logits are scores before the softmax; log probabilities serve as well. A label is a class other than the blank, and
every score is a natural logarithm. The loss is `sextant.ctc_loss`.
"""

from sextant._native import Alignment, Alphabet, Beam, Language, LanguageModel, align, beam_search, error_rates, greedy
from sextant._records import ErrorCount, ErrorRates, Hypothesis, LabelSpan, WordSpan

__all__ = [
    "Alignment",
    "Alphabet",
    "Beam",
    "ErrorCount",
    "ErrorRates",
    "Hypothesis",
    "LabelSpan",
    "Language",
    "LanguageModel",
    "WordSpan",
    "align",
    "beam_search",
    "error_rates",
    "greedy",
]
