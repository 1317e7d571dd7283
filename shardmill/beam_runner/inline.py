"""Runs a pipeline in this process by calling its functions, one step after another.

Beam's own runners pickle every step and encode every element, even for a single worker. That takes
twice as long as all the work of a small build.
"""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState

_Step = Callable[..., Iterable[Any]]


class InlineRunner(PipelineRunner):
    """Knows `Create`, `GroupByKey` and maps. `FnApiRunner` gets a pipeline with anything else."""

    def is_fnapi_compatible(self) -> bool:
        return True  # Otherwise Beam would first convert the pipeline to its protos, and back.

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        nodes = list(_steps_in(pipeline.transforms_stack[0]))
        if not all(map(_step_of, nodes)):
            return FnApiRunner().run_pipeline(pipeline, options)
        made: dict[Any, list[Any]] = {}
        for node in nodes:
            step = _step_of(node)
            assert step
            sides = (made[side.pvalue][0] for side in node.side_inputs)
            made[node.outputs[None]] = list(step(made.get(node.inputs[0]), *sides))
        return PipelineResult(PipelineState.DONE)


def _steps_in(node: Any) -> Iterator[Any]:
    """Yields the steps in the order in which they were applied, so each follows its inputs."""
    if node.parts and not isinstance(node.transform, beam.Create):
        for part in node.parts:
            yield from _steps_in(part)
    else:
        yield node


def _step_of(node: Any) -> _Step | None:
    """Returns a function from a step's elements and side inputs to its outputs."""
    transform = node.transform
    if isinstance(transform, beam.Create):
        return lambda _: transform.values
    if isinstance(transform, beam.GroupByKey):
        return _grouped
    is_map = isinstance(getattr(transform, "fn", None), beam.core.CallableWrapperDoFn)
    if is_map and all(type(side) is beam.pvalue.AsSingleton for side in node.side_inputs):
        return lambda elements, *sides: (
            output for one in elements for output in transform.fn.process(one, *sides)
        )
    return None


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> Iterable[tuple[Any, list[Any]]]:
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()
