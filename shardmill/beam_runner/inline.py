"""Runs a pipeline by calling its functions, one step after another.

Beam's own runners pickle every step and encode every element, even for a single worker. That takes
twice as long as all the work of a small build.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState

from shardmill.beam_runner.forking import ForkedWorkers


class InlineRunner(PipelineRunner):
    """Knows `Create`, `GroupByKey` and maps. `fallback` gets a pipeline with anything else.

    Any `forks` share the map that follows a grouping. All other steps run in this process.
    """

    def __init__(self, fallback: PipelineRunner, forks: ForkedWorkers | None = None) -> None:
        self._fallback, self._forks = fallback, forks

    def is_fnapi_compatible(self) -> bool:
        return True  # Otherwise Beam would first convert the pipeline to its protos, and back.

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        nodes = list(_steps_in(pipeline.transforms_stack[0]))
        if not all(map(_is_known, nodes)):
            return self._fallback.run_pipeline(pipeline, options)
        last_reader = {one: node for node in nodes for one in _inputs_of(node)}
        made: dict[Any, list[Any]] = {}
        for node in nodes:
            elements, *sides = (list(made.get(one, ())) for one in _inputs_of(node))
            made = {one: own for one, own in made.items() if last_reader.get(one) is not node}
            made[node.outputs[None]] = self._outputs(node, elements, *sides)
        return PipelineResult(PipelineState.DONE)

    def _outputs(self, node: Any, elements: Any, *sides: Any) -> list[Any]:
        if isinstance(node.transform, beam.Create):
            return list(node.transform.values)
        if isinstance(node.transform, beam.GroupByKey):
            return _grouped(_taken_from(elements))
        process = functools.partial(_process, node.transform.fn.process, [one[0] for one in sides])
        is_grouped = isinstance(node.inputs[0].producer.transform, beam.GroupByKey)
        if self._forks and is_grouped and len(elements) > 1:
            return list(itertools.chain.from_iterable(self._forks.map(process, elements)))
        return list(itertools.chain.from_iterable(map(process, _taken_from(elements))))


def _steps_in(node: Any) -> Iterator[Any]:
    """Yields the steps in the order in which they were applied, so each follows its inputs."""
    if node.parts and not isinstance(node.transform, beam.Create):
        for part in node.parts:
            yield from _steps_in(part)
    else:
        yield node


def _is_known(node: Any) -> bool:
    is_map = isinstance(getattr(node.transform, "fn", None), beam.core.CallableWrapperDoFn)
    has_singletons = all(type(side) is beam.pvalue.AsSingleton for side in node.side_inputs)
    return isinstance(node.transform, beam.Create | beam.GroupByKey) or (is_map and has_singletons)


def _inputs_of(node: Any) -> list[Any]:
    return [node.inputs[0], *(side.pvalue for side in node.side_inputs)]


def _taken_from(elements: list[Any]) -> Iterator[Any]:
    """Empties the list, so that a step's outputs can take the memory of its inputs."""
    elements.reverse()
    while elements:
        yield elements.pop()


def _process(function: Callable[..., Any], sides: Sequence[Any], element: Any) -> list[Any]:
    return list(function(element, *sides))


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, list[Any]]]:
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return list(groups.items())
