"""Reads from the environment which processes train together."""

import dataclasses
import json
import os

from shardmill.errors import ShardmillError


@dataclasses.dataclass(frozen=True)
class Cluster:
    """`coordinator` is the address of worker 0, which is the chief."""

    coordinator: str
    workers: int
    worker: int


def cluster_in_tf_config() -> Cluster | None:
    try:
        if not (config := json.loads(os.environ.get("TF_CONFIG") or "{}")):
            return None
        jobs, task = config["cluster"], config["task"]
        if jobs.keys() <= {"chief", "worker"} and jobs[task["type"]][index := int(task["index"])]:
            addresses = [*jobs.get("chief", ()), *jobs.get("worker", ())]
            before = len(jobs.get("chief", ())) if task["type"] == "worker" else 0
            return Cluster(addresses[0], len(addresses), before + index)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise bad_tf_config("is not valid")


def bad_tf_config(state: str) -> ShardmillError:
    example = {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}
    return ShardmillError(
        f"The variable TF_CONFIG {state}. On each worker, set it like {json.dumps(example)}."
    )


def cluster_in_jax_variables() -> Cluster | None:
    if not (coordinator := os.environ.get("JAX_COORDINATOR_ADDRESS")):
        return None
    count, number = (os.environ.get(name, "") for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    if not (count.isdecimal() and number.isdecimal() and int(number) < int(count)):
        raise ShardmillError(
            "JAX_COORDINATOR_ADDRESS is set, so JAX_NUM_PROCESSES must be the number of processes, "
            "and JAX_PROCESS_ID this one's number from 0. Set them."
        )
    return Cluster(coordinator, int(count), int(number))
