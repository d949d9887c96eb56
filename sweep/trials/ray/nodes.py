"""The cluster's nodes, and serving them the driver's files."""

import os
import time
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import ray
import yaml
from ray._private.state import state as cluster_state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from blur.support.console import echo
from sweep.trials.job import Job
from sweep.trials.node_files import NodeFiles
from sweep.trials.resources import Node

_SECONDS_TO_WAIT_FOR_WORKERS = 120


def find_nodes(*, needs_gpu: bool) -> list[Node]:
    """The live nodes, and one of each kind that an autoscaler can add."""
    path = Path("~/ray_bootstrap_config.yaml").expanduser()  # `ray up` leaves it on the head
    config = yaml.safe_load(path.read_bytes()) if path.exists() else {}
    # `ray up` returns before a lab's machines have joined, and only they know what they hold.
    expected = 1 + len(config.get("provider", {}).get("worker_ips", ()))
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_WORKERS
    if _should_wait(expected, needs_gpu):
        echo(f"Waiting for the cluster's {expected} nodes to join.")
    while _should_wait(expected, needs_gpu) and time.monotonic() < deadline:
        time.sleep(1)
    return _live_nodes() + (planned_nodes(config) or _reported_nodes())


def planned_nodes(config: Mapping[str, Any]) -> list[Node]:
    kinds = config.get("available_node_types", {}).values()
    return [
        _node(k["resources"], to_add=k["max_workers"])
        for k in kinds
        if k.get("max_workers") and k.get("resources")
    ]


def serve_files(jobs: Sequence[Job]) -> NodeFiles:
    """Let nodes fetch these jobs' files, by digest, and no others."""
    paths = {
        frame.digest: os.path.join(dataset.root, frame.name)
        for dataset in {id(job.dataset): job.dataset for job in jobs}.values()
        for frame in chain(*dataset.splits.values())
    }
    paths |= {digest: path for job in jobs for digest, path in job.training.files.items()}
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 3}
    server: Any = ray.remote(_FileServer).options(scheduling_strategy=here, **options).remote(paths)
    return NodeFiles(lambda digest: ray.get(server.read.remote(digest)))


class _FileServer:
    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths

    def read(self, digest: str) -> bytes:
        return Path(self._paths[digest]).read_bytes()


def _should_wait(expected: int, needs_gpu: bool) -> bool:
    nodes = _live_nodes()
    return len(nodes) < expected and not any(n.gpus if needs_gpu else n.cpus for n in nodes)


def _live_nodes() -> list[Node]:
    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _reported_nodes() -> list[Node]:
    """By the newer autoscaler, as under KubeRay."""
    reported = cluster_state.get_cluster_config()
    groups = reported.node_group_configs if reported else ()
    return [
        _node(dict(group.resources), to_add=group.max_count) for group in groups if group.max_count
    ]


def _node(resources: Mapping[str, float], *, to_add: int = 0) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), not to_add, max(1, to_add))


def free_memory() -> int:
    """In bytes, as Ray found it when it started, and so within a container's limit."""
    return int(ray.cluster_resources()["memory"])
