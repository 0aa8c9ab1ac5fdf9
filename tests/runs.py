"""Tiny training runs, in this process or in fresh ones with their own devices."""

import json
import multiprocessing
import os
import socket
import traceback

import jax
import numpy as np

from mutjax.training.config import RunConfig
from mutjax.training.config_files import load_config
from mutjax.training.loop import train
from mutjax.training.reporting import read_metrics
from mutjax.weights import orbax, runs

# Children fork from a server that has done the slow imports, but hasn't started JAX.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["mutjax.training.loop", "transformers.tokenization_utils_tokenizers"])


def write_sums(path, count=60, seed=0):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(0, 10 ** rng.integers(1, 4, (count, 2))).tolist()
    rows = ({"prompt": f"{a}+{b}=", "completion": f"{a + b}."} for a, b in pairs)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def arguments(model, data, output, *settings):
    small = ["data.length=32", "train.steps=4", "lora.rank=4", "train.loss_chunk=12"]
    return [f"model={model}", f"data.path={data}", f"output={output}", *small, *settings]


def configure(*parts):
    return load_config(RunConfig, arguments(*parts))


def losses(run, name="loss"):
    return [record[name] for record in read_metrics(run) if name in record]


def saved_steps(run):
    return [int(folder.name) for folder in runs.checkpoints(run)]


def saved_weights(run):
    return {name: tensor[:] for name, tensor in orbax.read_tensors(runs.latest_checkpoint(run)).items()}


def as_bytes(weights):
    return {name: (weight.dtype.name, weight[:].tobytes()) for name, weight in weights.items()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def train_each(*configs):
    return [train(config) for config in configs]


class Child:
    """`function(*args)` in a new process that has `devices` virtual CPU devices."""

    def __init__(self, function, *args, devices=1, cache=None):
        self._results, sender = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(
            target=_serve, args=(sender, devices, cache, function, args), daemon=True
        )
        self.process.start()
        sender.close()

    def send(self, number):
        os.kill(self.process.pid, number)

    def result(self):
        try:
            assert self._results.poll(900), "the process hangs"
            failure, value = self._results.recv()
            self.process.join(60)
        finally:
            self.process.kill()
        if failure:
            value.add_note(failure)
            raise value
        return value


def _serve(results, devices, cache, function, args):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    if cache:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        results.send((None, function(*args)))
    except BaseException as error:
        results.send((traceback.format_exc(), error))
    if jax.distributed.is_initialized():
        jax.distributed.shutdown()
