"""The Python in the manual runs: each page's blocks in their order, in one interpreter, in a folder of its own."""

import ast
import re
import shutil

import pytest
from conftest import ROOT, python, require, shared_data

import sextant

PAGES = ["README.md", "docs/python.md", "docs/python-training.md", "docs/pytorch.md"]


def copy_of(relative):
    return lambda path: shutil.copyfile(shared_data(relative), path)


def squeezenet(path):
    for end in (".prototxt", ".caffemodel"):
        copy_of(f"caffe/models/squeezenet_v1.1{end}")(path.with_suffix(end))


# What makes each file that a page takes the reader to have.
FILES = {
    "model.onnx": lambda path: sextant.load(shared_data("caffe/models/lenet.prototxt")).save(path),
    "photo.jpg": copy_of("images/open/caffe_cat.jpg"),
    "squeezenet_v1.1.prototxt": squeezenet,
    "synset_words.txt": copy_of("images/synset_words.txt"),
}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs(tmp_path, page):
    text = (ROOT / page).read_text(encoding="utf-8")
    code = ""
    for block in re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        # Each line keeps its number, so that a traceback points into the page.
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    assert code, "the page has no Python"
    if "import torch" in code:
        require("torch")
    for name in FILES.keys() & {node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)}:
        FILES[name](tmp_path / name)
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path)
