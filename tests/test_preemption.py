"""Runs that are signalled, killed or out of disk, each in its own process."""

import random
import resource
import signal
import time

import pytest
from runs import Child, as_bytes, configure, losses, saved_steps, saved_weights, write_sums

from mutjax import MutjaxError
from mutjax.training.loop import train

STEPS = 200
SETTINGS = ("train.weights=all", "train.lr=1e-3", f"train.steps={STEPS}", "train.validate_every=7")


@pytest.fixture(scope="module")
def start(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preemption")
    data = write_sums(folder / "sums.jsonl")

    def start(run, save_every, function=train):
        config = configure(tiny_folder, data, run, *SETTINGS, f"train.save_every={save_every}")
        return Child(function, config, cache=folder / "compiled")

    return start


@pytest.fixture(scope="module")
def undisturbed(start, tmp_path_factory):
    start(run := tmp_path_factory.mktemp("undisturbed"), STEPS).result()
    return outcome(run)


def outcome(run):
    return losses(run), losses(run, "validation_loss"), as_bytes(saved_weights(run))


def wait_until(condition, child):
    while not condition():
        assert child.process.is_alive(), child.result()
        time.sleep(0.001)


def logged_steps(run):
    return len(losses(run)) if (run / "metrics.jsonl").exists() else 0


def unfinished_saves(run):
    return set(run.glob("checkpoints/*tmp*"))


def kill_at_random(child, run, rng, during_save):
    target = max(logged_steps(run), *saved_steps(run), 0) + rng.randint(1, 2)
    wait_until(lambda: logged_steps(run) >= target, child)
    if during_save:
        wait_until(lambda: unfinished_saves(run), child)
    time.sleep(rng.uniform(0, 0.01 if during_save else 0.1))
    child.send(signal.SIGKILL)
    child.process.join()
    assert child.process.exitcode == -signal.SIGKILL


def test_ten_kills_change_no_bit(start, undisturbed, tmp_path):
    rng, cut_saves, resumed_from = random.Random(0), 0, set()
    for kill in range(10):
        kill_at_random(start(tmp_path, save_every=1), tmp_path, rng, during_save=kill % 2)
        cut_saves += bool(unfinished_saves(tmp_path))
        resumed_from.update(saved_steps(tmp_path)[-1:])
    assert cut_saves >= 2
    assert len(resumed_from) >= 5
    start(tmp_path, save_every=STEPS).result()
    assert outcome(tmp_path) == undisturbed
    assert not unfinished_saves(tmp_path)


def test_sigterm_and_ctrl_c_save_and_exit(start, undisturbed, tmp_path):
    for number, raised in ((signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)):
        before, child = logged_steps(tmp_path), start(tmp_path, save_every=10)
        wait_until(lambda before=before: logged_steps(tmp_path) > before, child)
        child.send(number)
        with pytest.raises(raised):
            child.result()
        assert saved_steps(tmp_path)[-1] == logged_steps(tmp_path) < STEPS
    start(tmp_path, save_every=STEPS).result()
    assert outcome(tmp_path) == undisturbed


def train_on_a_full_disk(config):
    # The kernel now fails the writes of a checkpoint, while the smaller files still fit.
    resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))
    train(config)


def test_a_failed_save_is_one_line_and_loses_nothing(start, undisturbed, tmp_path):
    child = start(tmp_path, save_every=10)
    wait_until(lambda: logged_steps(tmp_path), child)
    child.send(signal.SIGTERM)
    with pytest.raises(SystemExit):
        child.result()
    before = saved_steps(tmp_path), as_bytes(saved_weights(tmp_path))

    with pytest.raises(
        MutjaxError, match=r"^can't write the checkpoint of step \d+ \(File too large\).*command"
    ):
        start(tmp_path, 10, train_on_a_full_disk).result()
    assert (saved_steps(tmp_path), as_bytes(saved_weights(tmp_path))) == before
    start(tmp_path, save_every=STEPS).result()
    assert outcome(tmp_path) == undisturbed
