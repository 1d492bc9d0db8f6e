"""Threads, signals, forks, exits and the command."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import ROOT, environment, python, require
from small_models import WEIGHT, dense, endless

import sextant

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def command(*arguments, **options):
    words = [sys.executable, "-m", "sextant", *arguments]
    return subprocess.run(words, env=environment(), capture_output=True, timeout=300, **options)


def test_threads_share_a_model_while_it_changes():
    model = sextant.load(dense(), "cpu")

    def work(rows):
        x = np.full((rows % 5 + 1, 3), rows, np.float32)
        if rows % 50 == 0:
            model.labels = [str(rows)]
        np.testing.assert_array_equal(model.run({"x": x}, "product")["product"], x @ WEIGHT)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1000)))


def test_a_short_run_releases_the_interpreter():
    code = """
        import sys, threading, numpy as np, sextant
        model, x = sextant.load("lenet", "cpu"), np.zeros((8, 1, 28, 28), np.float32)
        model.randomize_weights()
        for _ in range(5):
            model.run(x)
        # From here on, the other thread can run only when this one lets go.
        sys.setswitchinterval(1e6)
        gate, ran = threading.Lock(), []
        gate.acquire()
        threading.Thread(target=lambda: ran.append(gate.acquire())).start()
        gate.release()
        print(any(model.run(x) and ran for _ in range(20000)))
    """
    assert python(code).stdout == "True\n"


@posix
@pytest.mark.parametrize("call", ["model.run(x)", "model.compare(x)", "sextant.doctor('cpu')"])
def test_ctrl_c_ends_a_long_call(tmp_path, call):
    (tmp_path / "endless.onnx").write_bytes(endless())
    code = f"""
        import os, signal, sys, threading, numpy as np, sextant
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, x = sextant.load("endless.onnx", "reference"), np.zeros((3000, 3000), np.float32)
        for _ in range(2):
            model.run(x[:2, :2])
        threading.Timer(0.5, os.killpg, (0, signal.SIGINT)).start()
        try:
            while True:
                {call}
        except KeyboardInterrupt:
            print(model.run(np.eye(2))["x40"].tolist())
    """
    assert python(code, cwd=tmp_path).stdout == "[[1.0, 0.0], [0.0, 1.0]]\n"


def test_the_interpreter_exits_while_daemon_threads_run(tmp_path):
    (tmp_path / "endless.onnx").write_bytes(endless())
    code = """
        import threading, time, numpy as np, sextant
        model = sextant.load("endless.onnx", "reference")
        def work(size):
            while True:
                model.run(np.zeros((size, size), np.float32))
        for size in (2, 2, 3000):
            threading.Thread(target=work, args=(size,), daemon=True).start()
        time.sleep(0.3)
    """
    assert python(code, cwd=tmp_path).stderr == ""


@posix
def test_a_forked_process_uses_its_parents_model():
    code = """
        import multiprocessing, numpy as np, sextant
        model, x = sextant.load("lenet", "cpu", threads=3), np.ones((16, 1, 28, 28), np.float32)
        model.randomize_weights()
        def work(rows):
            logits = model.run(x[:rows])["logits"]
            return sextant.ctc_loss(logits[:, None], [[1]], [rows], [1], device="cpu")[0]
        first = work(16)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            found = pool.map(work, [16, 9])
        np.testing.assert_allclose(found, [first, work(9)], rtol=1e-5)
    """
    python(code)


def test_a_fork_while_another_thread_plans_leaves_the_model_usable():
    code = """
        import os, signal, threading, time, numpy as np, sextant
        model, x = sextant.load("lenet", "cpu"), np.ones((1, 1, 28, 28), np.float32)
        model.randomize_weights()
        expected = model.run(x)["logits"]
        for rows in range(2, 22):
            thread = threading.Thread(target=model.run, args=[x.repeat(rows, 0)])
            thread.start()
            time.sleep(0.001)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(not np.allclose(model.run(x.repeat(rows, 0))["logits"], expected, atol=1e-5))
            assert os.waitpid(child, 0)[1] == 0
            thread.join()
    """
    python(code)


def test_the_optional_modules_are_imported_when_they_are_named():
    require("torch")
    code = """
        import sys, sextant
        assert "torch" not in sys.modules and not hasattr(sextant, "absent")
        print(sextant.torch.ctc_loss.__module__, sextant.onnxruntime.get_device.__module__)
    """
    assert python(code).stdout == "sextant.torch sextant.onnxruntime\n"


def test_it_needs_no_home_and_no_cache(tmp_path):
    (tmp_path / "dense.onnx").write_bytes(dense())
    code = """
        import sextant.onnxruntime as runtime
        print(runtime.InferenceSession("dense.onnx").run(None, {"x": [[0, 0, 0]], "offset": [[1, 2, 3, 4]]})[0])
    """
    # No folder can be made inside a file, even by root.
    nowhere = tmp_path / "dense.onnx/folder"
    for home in (nowhere, None):
        unset = {"SEXTANT_CACHE_DIR": None, "XDG_CACHE_HOME": None}
        ended = python(code, cwd=tmp_path, HOME=home, TMPDIR=nowhere, **unset)
        assert (ended.stdout, ended.stderr) == ("[[1. 2. 3. 4.]]\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")
def test_nvidias_wheel_is_found_wherever_the_interpreter_finds_packages(tmp_path):
    wheel = tmp_path / "packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.13"
    wheel.parent.mkdir(parents=True)
    # Only NVRTC 13 compiles for this GPU, so an older toolkit on this machine is passed over.
    for name, library, *settings in [
        ("cuda", "libcuda.so", "-DARCHITECTURE=110"),
        ("nvrtc", wheel, "-DMAJOR=13", "-DMINOR=7"),
    ]:
        source = ROOT / f"crates/drivers/tests/drivers/stubs/{name}.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, *settings], cwd=tmp_path, check=True)
    code = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import sextant.onnxruntime
        print(sextant.onnxruntime.get_available_providers()[0], sextant.devices()[1].details)
    """
    libraries = {"SEXTANT_CUDA_LIBRARY": tmp_path / "libcuda.so", "SEXTANT_NVRTC_LIBRARY": None}
    said = python(code, tmp_path / "packages", **libraries).stdout
    assert said.startswith("CUDAExecutionProvider")
    assert str(wheel) in said


def test_a_frozen_program_is_not_started_as_a_worker():
    code = "import sys; sys.frozen = True; import sextant; print(sextant.doctor('cpu', only='softmax').failed)"
    ended = python(code)
    assert ended.stdout == "0\n" and "working in this process" in ended.stderr


def test_the_command_has_its_exit_statuses(tmp_path):
    listed = command("devices", "--json")
    assert listed.returncode == 0 and "cpu" in [one["id"] for one in json.loads(listed.stdout)]
    assert command("--version").stdout.split() == [b"sextant", sextant.__version__.encode()]
    assert command("nonsense").returncode == 2
    failed = command("inspect", "absent.onnx")
    assert failed.returncode == 1 and b"absent.onnx" in failed.stderr and b"Traceback" not in failed.stderr


def test_the_command_starts_workers_and_shows_its_log(tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('the working folder was searched')")
    code = "import os, sys; from sextant.__main__ import main; os.chdir(sys.argv.pop(1)); sys.exit(main())"
    ended = python(code, tmp_path, "doctor", "--device", "cpu", "--only", "softmax", "--json")
    assert json.loads(ended.stdout)["passed"] > 0 and "warning" not in ended.stderr
    ended = python(f"import sys; sys.frozen = True; {code}", tmp_path, "doctor", "--device", "cpu", "--only", "softmax")
    assert "warning: working in this process" in ended.stderr


def test_the_command_does_not_import_numpy():
    python("import sys, sextant.__main__; assert not {'numpy', 'torch'} & set(sys.modules)")


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_a_name_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9.onnx")
    assert command("convert", "lenet", name, "--random-weights", cwd=tmp_path).returncode == 0
    assert sextant.load(tmp_path / name).outputs == ["logits"]


@posix
def test_ctrl_c_ends_the_command(tmp_path):
    (tmp_path / "endless.onnx").write_bytes(endless())
    np.save(tmp_path / "x.npy", np.zeros((3000, 3000), np.float32))
    start = "import signal, sys; signal.signal(2, signal.default_int_handler); import sextant.__main__ as it; it.main()"
    words = "run endless.onnx --input x.npy --output y.npz --device reference -v".split()
    options = {"cwd": tmp_path, "env": environment(), "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", start, *words], **options) as process:
        try:
            assert b"using reference" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT and process.stderr.read() == b""
        finally:
            process.kill()


def test_the_stubs_agree_with_the_modules(tmp_path):
    require("mypy")
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*]\nfollow_imports = skip\nignore_missing_imports = True\n")
    code = "import sys, mypy.stubtest; sys.stdout = sys.stderr; sys.exit(mypy.stubtest.main())"
    python(code, "sextant._native", "sextant._learning", "--mypy-config-file", "mypy.ini", cwd=tmp_path)
