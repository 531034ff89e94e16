"""Reads a jitted call's StableHLO as plain data. At that level no library's primitives are left."""

import re
from collections.abc import Sequence
from typing import Any

from jaxperf.probe.case import Failed
from jaxperf.probe.inspection.subjects import JitCall

_DTYPES = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}
_KINDS = {"f": "float", "i": "int", "ui": "uint"}
_MOST_OPERATIONS = 20_000


def _type(value: Any) -> list[Any]:
    if not (found := re.fullmatch(r"tensor<((?:\d+x)*)(.+)>", str(value.type))):
        return ["token", []]
    name = _DTYPES.get(found[2]) or re.sub(r"^(f|i|ui)(?=\d+$)", lambda kind: _KINDS[kind[1]], found[2])
    return [name, [int(size) for size in found[1].split("x")[:-1]]]


class _Reader:
    """Inlines every call, and gives each value a number."""

    def __init__(self, module: Any) -> None:
        self._functions = {str(f.attributes["sym_name"]).strip('"'): f for f in module.body.operations}
        self.types: list[list[Any]] = []
        self.data: dict[int, Any] = {}
        """The constants that hold more than one number. They may be the user's data, so they become inputs."""

    def _new(self, value: Any) -> int:
        self.types.append(_type(value))
        return len(self.types) - 1

    def _region(self, block: Any, names: dict[Any, int]) -> dict[str, Any]:
        arguments = [self._new(argument) for argument in block.arguments]
        operations: list[dict[str, Any]] = []
        results = self._block(block, names | dict(zip(block.arguments, arguments, strict=True)), operations)
        return {"arguments": arguments, "operations": operations, "results": results}

    def _block(self, block: Any, names: dict[Any, int], into: list[dict[str, Any]]) -> list[int]:
        for view in block.operations:
            operation = view.operation
            name, operands = operation.name.partition(".")[2], [names[value] for value in operation.operands]
            attributes = {key: operation.attributes[key] for key in _names(operation.attributes)}
            if len(self.types) > _MOST_OPERATIONS:
                raise Failed(f"it has over {_MOST_OPERATIONS:,} operations")
            if name == "return":
                return operands
            if name in ("call", "composite"):
                target = str(attributes.get("callee") or attributes["decomposition"]).strip('@"')
                body = self._functions[target].regions[0].blocks[0]
                results = self._block(body, dict(zip(body.arguments, operands, strict=True)), into)
            else:
                regions = [self._region(region.blocks[0], names) for region in operation.regions]
                results = [self._new(value) for value in operation.results]
                if name == "constant" and not re.match(r'dense<[^\["]', str(attributes["value"])[:8]):
                    self.data[results[0]] = attributes["value"]
                else:
                    texts = {
                        key: str(value)[:2000] for key, value in attributes.items() if "config" not in key
                    }
                    into.append(
                        {
                            "name": name,
                            "operands": operands,
                            "results": results,
                            "attributes": texts,
                            "regions": regions,
                        }
                    )
            names.update(zip(operation.results, results, strict=True))
        return []

    def main(self) -> dict[str, Any]:
        return self._region(self._functions["main"].regions[0].blocks[0], {})


def _names(attributes: Any) -> list[str]:
    return [attributes[index].name for index in range(len(attributes))]


def read(lowered: Any) -> tuple[dict[str, Any], dict[int, Any]]:
    """The program, and the constants that it takes as further inputs."""
    module = lowered.compiler_ir("stablehlo")
    with module.context:
        reader = _Reader(module)
        body = reader.main()
    body["arguments"] += reader.data
    return {"body": body, "types": reader.types}, reader.data


def capture(calls: Sequence[JitCall]) -> list[dict[str, Any]]:
    return [read(call.jitted.lower(*call.args, **call.options))[0] for call in calls[:3]]
