"""Answers a request from the cache. Only a miss imports the compiler, and with it xDSL."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from tilewright.driver.translation import Request, Translation, TunableKernel
from tilewright.emitted import Emitted, Entry, Failure, LibraryCall, Need, Operand, ValueSpec
from tilewright.errors import Location
from tilewright.runtime import cache
from tilewright.runtime.toolchain import meanwhile


def survey(request: Request) -> list[TunableKernel]:
    """The kernels that have knobs. Only a miss in the cache imports xDSL."""
    name = f"{request.key()}.survey"
    if (found := cache.read_sealed(name)) is not None:
        return [
            TunableKernel(
                **fields
                | {
                    "sizes": tuple(s if isinstance(s, int) else tuple(s) for s in fields["sizes"]),
                    "location": fields["location"] and Location(*fields["location"]),
                }
            )
            for fields in json.loads(found[1])
        ]
    from tilewright.driver.compiler import list_tunable

    kernels = list_tunable(request)
    cache.write_sealed(name, json.dumps(list(map(asdict, kernels))).encode())
    return kernels


def translate(request: Request, also: Callable[[], None] | None = None) -> Translation:
    """Lowers and emits, unless the cache has the answer. Only a miss imports xDSL, and runs `also`."""
    name = f"{request.key()}.translation"
    if (found := cache.read_sealed(name)) is not None:
        return _decode(json.loads(found[1]))
    from tilewright.driver.compiler import lower_and_emit

    with nullcontext() if also is None else meanwhile(also):
        translation = lower_and_emit(request)
    cache.write_sealed(name, json.dumps(asdict(translation)).encode())
    return translation


def _decode(record: dict[str, Any]) -> Translation:
    def location(fields: list[Any] | None) -> Location | None:
        return None if fields is None else Location(*fields)

    def specs(records: list[dict[str, Any]]) -> tuple[ValueSpec, ...]:
        return tuple(ValueSpec(**_with_tuples(fields)) for fields in records)

    emitted = record["emitted"]
    emitted["entries"] = [
        Entry(
            **entry
            | {side: specs(entry[side]) for side in ("arguments", "results")}
            | {"donations": tuple(map(tuple, entry["donations"]))}
        )
        for entry in emitted["entries"]
    ]
    for call in emitted["library_calls"]:
        for side in ("arguments", "outs"):
            call[side] = tuple(Operand(**item | {"spec": specs([item["spec"]])[0]}) for item in call[side])
    located: dict[str, Any] = dict.fromkeys(("failures", "interpret_only", "host_reads"), Failure)
    located |= {"needs": Need, "library_calls": LibraryCall}
    for field, kind in located.items():
        emitted[field] = [kind(**item | {"location": location(item["location"])}) for item in emitted[field]]
    remarks = tuple((message, location(place)) for message, place in record["remarks"])
    return Translation(
        Emitted(**_with_tuples(emitted)), record["entry_name"], record["has_fixed_layouts"], remarks
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
