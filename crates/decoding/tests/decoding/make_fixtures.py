"""Writes a random 4-gram model, KenLM's scores with it, and jiwer's error rates. Needs `pip install kenlm jiwer`."""

import random
from pathlib import Path

import jiwer
import kenlm

HERE = Path(__file__).parent
WORDS = ["a", "b", "ab", "aab"]
random.seed(1)

orders = [[(word,) for word in ["<unk>", "<s>", "</s>", *WORDS]]]
for _ in range(3):
    longer = [(*gram, word) for gram in orders[-1] if gram[-1] != "</s>" for word in [*WORDS, "</s>"]]
    closed = [gram for gram in longer if gram[1:] in orders[-1]]
    orders.append(random.sample(closed, min(len(closed), 18)))
lines = ["\\data\\", *(f"ngram {order}={len(grams)}" for order, grams in enumerate(orders, 1))]
for order, grams in enumerate(orders, 1):
    lines += ["", f"\\{order}-grams:"]
    for gram in grams:
        backoff = f"\t{random.uniform(-1, 0.2):.3f}" if order < 4 and random.random() < 0.8 else ""
        lines.append(f"{random.uniform(-2, -0.3):.3f}\t{' '.join(gram)}{backoff}")
(HERE / "model.arpa").write_text("\n".join([*lines, "", "\\end\\", ""]))

model = kenlm.Model(str(HERE / "model.arpa"))
texts = [" ".join(random.choices([*WORDS, "zz"], k=random.randrange(8))) for _ in range(40)]
texts += [" ".join(word for word in gram if word[0] != "<") for gram in orders[-1]]
(HERE / "scores.tsv").write_text("".join(f"{text}\t{model.score(text):.6f}\n" for text in texts))

references = [" ".join(random.choices(["é", "日本", "ab", "ba"], k=random.randrange(1, 7))) for _ in range(20)]
hypotheses = [" ".join(random.choices(["e", "日本", "ab", "b"], k=random.randrange(7))) for _ in references]
rows = [f"{jiwer.cer(references, hypotheses)}\t{jiwer.wer(references, hypotheses)}"]
rows += ["\t".join(pair) for pair in zip(references, hypotheses, strict=True)]
(HERE / "rates.tsv").write_text("\n".join([*rows, ""]), encoding="utf-8")
