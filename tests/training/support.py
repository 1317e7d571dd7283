import json
import os
import socket
import subprocess
import sys
import time

from safetensors.numpy import load_file

from tests.support import ROOT
from tests.training.forking import Forked

TIMINGS = ("tokens_per_second", "model_flops_per_second", "input_wait_share")


def without_timings(log):
    lines = map(json.loads, log.splitlines())
    return [{name: one for name, one in line.items() if name not in TIMINGS} for line in lines]


def log_of(run):
    return without_timings((run / "metrics.jsonl").read_text())


def losses_of(run):
    return [line["loss"] for line in log_of(run)]


def wait_for(run, lines, *processes):
    path = run / "metrics.jsonl"
    while not (path.exists() and path.read_text().count("\n") >= lines):
        assert all(process.poll() is None for process in processes), processes[0].communicate()
        time.sleep(0.01)


def weights_of(run):
    return load_file(run / "model" / "model.safetensors")


def last_state_of(run):
    return load_file(max((run / "checkpoints").glob("step-*")))


def words_for(command, flags):
    return [command, *(f"--{name}={value}" for name, value in flags.items())]


def start(command, environment=None, **flags):
    """Starts the program in a process of its own, where TensorFlow's devices are still open."""
    return Forked(words_for(command, flags), {**os.environ, **(environment or {})})


def start_on_jax(*arguments, **variables):
    """Starts `jax_process`. XLA's newer code generator takes four times as long on tiny models."""
    variables["XLA_FLAGS"] = f"{os.environ['XLA_FLAGS']} --xla_cpu_use_fusion_emitters=false"
    command = [sys.executable, "-m", "tests.training.jax_process", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pipes["stderr"] = subprocess.PIPE if arguments else None
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, **pipes)


def start_workers(command, **flags):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2))
    return [start(command, {"TF_CONFIG": json.dumps(config)}, **flags) for config in configs]


def start_jax_workers(command, **flags):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{server.getsockname()[1]}"}
    places = (cluster | {"JAX_NUM_PROCESSES": "2", "JAX_PROCESS_ID": str(n)} for n in range(2))
    return [start_on_jax(*words_for(command, flags), **place) for place in places]


def finish(*processes, status=0):
    """Returns the first one's output and errors."""
    try:
        streams = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), streams
    return streams[0]
