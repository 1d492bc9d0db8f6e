"""Whole runs: data sets, callbacks, checkpoints, threads, Ctrl-C and ranks."""

import dataclasses
import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import environment, require, skip
from weights import weights_of

import sextant
from sextant import Builder, Dataset, Evaluator, Schedule, Solver, Trainer, layers

random = np.random.default_rng(0)
POINTS = random.uniform(-1, 1, (400, 2))
QUADRANTS = (POINTS[:, 0] * POINTS[:, 1] > 0).astype(np.int64)
DATA = Dataset.from_tensors({"x": POINTS, "label": QUADRANTS})
ENDLESS = 10**9


def network():
    net = Builder("quadrants")
    x, label = net.input("x", [20, 2]), net.input("label", [20])
    x = net.add("relu", layers.Relu(), net.add("hidden", layers.Linear(32), x))
    scores = net.add("classes", layers.Linear(2), net.add("dropout", layers.Dropout(0.05), x))
    net.loss(net.add("loss", layers.CrossEntropyLoss(), [scores, label]), 2)
    net.metric(net.add("accuracy", layers.Accuracy(), [scores, label]))
    net.output("scores", scores)
    return net.build().on("cpu")


def same(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all((first[name] == second[name]).all() for name in first)


def test_a_trained_model_takes_its_array_alone():
    model = Trainer(network(), data=DATA, iterations=2).fit().model
    np.testing.assert_equal(model.run(POINTS), model.run({"x": POINTS}))


def test_it_learns_and_reports():
    (train, test), reports, tests = DATA.hold_out(4), [], []
    assert (len(train), len(test), DATA.classes) == (300, 100, None)
    rate = Schedule.cosine(0.03, 0.001, 600)
    run = Trainer(
        network(), data=train, test_data=test, solver=Solver.adam(rate), epochs=40, report_interval=100
    ).start()
    assert (run.iteration, run.iterations, run.samples_per_iteration, run.samples_per_epoch) == (0, 600, 20, 300)
    assert run.loss() is None and run.device.id == "cpu"
    outcome = run.fit(on_progress=reports.append, on_test=tests.append)

    assert (outcome.ending, outcome.iterations, len(tests)) == ("finished", 600, 40)
    assert run.history == sextant.History(progress=reports, tests=tests) and outcome.tests == tests[-1:]
    assert [one.iteration for one in reports] == [1, 100, 200, 300, 400, 500, 600]
    assert reports[1].learning_rate == rate.at(99) and reports[-1].epoch == 40 and outcome.loss < reports[0].loss / 3
    assert [(one.name, one.loss_weight) for one in tests[0].metrics] == [("loss", 2), ("accuracy", 0)]
    assert json.dumps(dataclasses.asdict(run.history)) and outcome.accuracy > 0.9

    right = outcome.model.run({"x": POINTS})["scores"].argmax(1) == QUADRANTS
    assert Evaluator(outcome.model, data=DATA).run().accuracy == pytest.approx(right.mean())
    start = Evaluator(outcome.model, data=DATA, batch_size=7, batches=3).run("cpu")
    assert (start.count, start.accuracy) == (21, pytest.approx(right[:21].mean()))


def test_a_resumed_run_has_the_same_bits(tmp_path):
    def trained(iterations, **settings):
        return Trainer(network(), data=DATA, iterations=iterations, batch_size=16, **settings).fit().model

    whole, output = trained(50, seed=3), tmp_path / "run.sextant"
    trained(30, seed=3, output=output, checkpoint_interval=10)
    assert same(trained(50, resume_from=str(output)), whole)
    assert same(trained(50, output=output, resume=True), whole) and same(sextant.load(output), whole)
    assert same(Trainer(network(), weights=[output]).start().model(), whole)
    for other in ({"seed": 4}, {"seed": 3, "shuffle": False}, {"seed": 3, "learning_rate": 0.01}):
        assert not same(trained(50, **other), whole)


def test_a_stall_slows_and_ends_a_run_which_keeps_its_best():
    opposite = Dataset.from_tensors({"x": POINTS, "label": 1 - QUADRANTS})
    solver = Solver.adam(0.02, slow_on_plateau=(0.5, 0))
    settings = {"test_interval": 50, "early_stopping": 2, "keep_best": True, "report_interval": 10}
    run = Trainer(network(), data=DATA, test_data=opposite, solver=solver, epochs=50, **settings).start()
    outcome = run.fit()
    assert (outcome.ending, outcome.best_iteration, outcome.iterations) == ("stalled", 50, 200)
    assert run.history.progress[-1].learning_rate == pytest.approx(0.005)


def test_a_callback_stops_the_run_and_a_further_fit_goes_on():
    trainer, threads = Trainer(network(), data=DATA, iterations=40, report_interval=1), set()
    run = trainer.start()
    stopped = run.fit(on_progress=lambda it: threads.add(threading.current_thread()) or it.iteration == 7)
    assert (stopped.ending, stopped.iterations, threads) == ("stopped", 7, {threading.current_thread()})
    # What `file.write` returns is no request to stop.
    assert same(run.fit(on_progress=lambda it: 12).model, trainer.fit().model)


def test_a_callbacks_exception_goes_on_after_a_checkpoint(tmp_path):
    settings = {"data": DATA, "test_data": DATA, "output": tmp_path / "run.sextant"}
    with pytest.raises(ZeroDivisionError):
        Trainer(network(), **settings).fit(on_test=lambda test: 1 / 0)
    assert Trainer(network(), resume=True, **settings).start().iteration == 20


def test_a_checkpoint_that_fails_is_not_hidden_by_the_interruption(tmp_path):
    def interrupt(progress):
        shutil.rmtree(tmp_path)
        tmp_path.touch()
        raise KeyboardInterrupt

    with pytest.raises(sextant.Error) as raised:
        Trainer(network(), data=DATA, output=tmp_path / "run.sextant").fit(on_progress=interrupt)
    assert isinstance(raised.value.__cause__, KeyboardInterrupt)


def test_a_run_takes_one_call_at_a_time():
    run, started = Trainer(network(), data=DATA, iterations=ENDLESS).start(), threading.Event()
    with pytest.raises(RuntimeError, match="in use"):
        run.fit(on_progress=lambda it: run.model())
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(run.fit, on_progress=lambda it: started.set())
        try:
            assert started.wait(60) and repr(run) == "TrainingRun(in use)"
            for call in (run.fit, run.loss, lambda: run.iteration):
                with pytest.raises(RuntimeError, match="in use"):
                    call()
        finally:
            run.stop()
        assert fitting.result().ending == "stopped" and run.iteration == fitting.result().iterations


def script(code, *arguments):
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from test_training import *\n"
    return [sys.executable, "-c", prelude + code, *map(str, arguments)]


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent there")
def test_ctrl_c_saves_and_raises(tmp_path):
    code = """
signal.signal(signal.SIGINT, signal.default_int_handler)
run = Trainer(network(), data=DATA, iterations=ENDLESS, report_interval=ENDLESS, output=sys.argv[1]).start()
try:
    run.fit(on_progress=lambda it: print(flush=True))
except KeyboardInterrupt:
    print(run.iteration)
"""
    output = tmp_path / "run.sextant"
    with subprocess.Popen(script(code, output), env=environment(), stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            iteration = int(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert Trainer(network(), data=DATA, output=output, resume=True).start().iteration == iteration > 0


def test_ranks_train_together(tmp_path):
    assert (sextant.rank(), sextant.ranks()) == (0, 1)
    launcher = shutil.which("mpirun.mpich") or skip("MPICH's mpirun")
    code = """
outcome = Trainer(network(), data=DATA, iterations=20).fit()
outcome.model.save(f"{sextant.rank()} of {sextant.ranks()}.sextant")
"""
    subprocess.run([launcher, "-n", "2", *script(code)], env=environment(), cwd=tmp_path, check=True, timeout=120)
    assert same(sextant.load(tmp_path / "0 of 2.sextant"), sextant.load(tmp_path / "1 of 2.sextant"))


def test_a_classifier_is_fine_tuned_on_a_table(tmp_path):
    rows = [f"{'left' if x < 0 else 'right'},{x},{y}" for x, y in POINTS]
    (tmp_path / "sides.csv").write_text("\n".join(["side,x,y", *rows]))
    data = Dataset.open(tmp_path / "sides.csv", label_column="side")
    assert data.classes == Dataset.open(tmp_path / "sides.csv", label_column=1).classes == ["left", "right"]
    net = Builder("sides")
    net.output("scores", net.add("classes", layers.Linear(7), net.input("x", [1, 2])))
    outcome = Trainer.fine_tune(net.build(), data=data, learning_rate=0.05).fit("cpu")
    assert outcome.model.labels == ["left", "right"] and outcome.accuracy > 0.9


def test_a_caffe_solver_names_its_device_and_writes_snapshots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SEXTANT_DEVICE", raising=False)
    Path("net.prototxt").write_text("""
        layer { name: "data" type: "Data" top: "x" top: "label" data_param { source: "none" batch_size: 10 } }
        layer { name: "ip" type: "InnerProduct" bottom: "x" top: "ip" inner_product_param { num_output: 2 } }
        layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ip" bottom: "label" top: "loss" }
    """)
    Path("solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 5 solver_mode: CPU snapshot_prefix: "net"'
    )
    trainer = Trainer.from_solver("solver.prototxt", data=DATA, snapshots=True)
    assert trainer.start().device.id == "cpu" and trainer.start("reference").device.id == "reference"
    assert trainer.fit().iterations == 5 and Path("net_iter_5.caffemodel").exists()


def reader(frame):
    net = Builder("reader")
    x, lengths = net.input("x", [8, *frame, 32]), net.input("lengths", [8])
    frames = net.add("frames", layers.Permute([len(frame) + 1, 0]), x)
    logits = net.add("logits", layers.Linear(3, axis=2), frames)
    net.loss(net.add("loss", layers.CtcLoss(), [logits, net.input("labels", [8, 4]), lengths]))
    net.output("scores", logits)
    return net.build().on("cpu")


def strip(text):
    """Each letter is a column with its own row lit, between dark ones."""
    return np.eye(3)[[row for letter in text for row in (0, " ab".index(letter), 0)]].T[1:]


TEXTS = ["".join(random.choice(["a", "b"], random.integers(1, 5))) for _ in range(64)]


def test_sequences_of_any_length():
    spelled = Dataset.from_sequences((strip(text), [" ab".index(letter) for letter in text]) for text in TEXTS)
    transcribed = Dataset.from_transcribed([(strip(text), text) for text in TEXTS])
    assert transcribed.alphabet().decode([2, 1]) == "ba"
    for data in (spelled, transcribed):
        outcome = Trainer(reader([2]), data=data, solver=Solver.adam(0.1), epochs=20).fit()
        assert Evaluator(outcome.model, data=data).run().cer == 0


def test_lines_are_learned_from_pictures_and_read(tmp_path):
    image = require("PIL.Image")
    for index, text in enumerate(TEXTS):
        image.fromarray(np.uint8(strip(text) * 255)).save(tmp_path / f"{index}.png")
    (tmp_path / "lines.tsv").write_text("".join(f"{index}.png\t{text}\n" for index, text in enumerate(TEXTS)))
    model = reader([1, 2])
    model.preprocessing = sextant.Preprocessing(scale=1 / 255)
    trainer = Trainer(model, data=Dataset.open_lines(tmp_path / "lines.tsv"), solver=Solver.adam(0.1), epochs=20)
    assert trainer.fit().model.read_line(np.uint8(strip("abbab") * 255)) == "abbab"


def test_settings_show_and_pickle_as_they_were_made():
    solver = Solver.sgd(Schedule.constant(0.1).warm_up(5), momentum=0.9)
    texts = {
        solver: "Solver.sgd(rate=Schedule.constant(value=0.1).warm_up(iterations=5), momentum=0.9)",
        layers.Conv(8, 3, bias=False).lengths(): "Conv(outputs=8, kernel=3, bias=False).lengths()",
        layers.Lstm(8, reversed=True): "Lstm(hidden=8, reversed=True)",
        layers.Formula(lambda f, *xs: sum(xs), inputs=3): "Formula(inputs=3)",
    }
    for settings, text in texts.items():
        assert repr(settings) == repr(pickle.loads(pickle.dumps(settings))) == text
