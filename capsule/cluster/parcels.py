"""Tasks as bytes. What is `Lasting` in one travels apart, and is unpacked once by each worker."""

import io
import pickle
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import cloudpickle

from capsule.errors import InputError
from capsule.tasks import Lasting


class Parcel(NamedTuple):
    content: bytes
    needs: frozenset[str]  # the names of the lasting objects in it, however deep


class Packer:
    def __init__(self) -> None:
        self.parcels: dict[str, Parcel] = {}  # of each lasting object
        self._names: dict[int, tuple[str, Lasting]] = {}  # which it holds, so that no id recurs

    def pack(self, whole: object) -> Parcel:
        needs: set[str] = set()

        def apart(part: object) -> str | None:
            if part is whole or not isinstance(part, Lasting):
                return None
            name = self._name_of(part)
            needs.update({name}, self.parcels[name].needs)
            return name

        pickler = _Pickler(stream := io.BytesIO())
        pickler.apart = apart
        try:
            pickler.dump(whole)
        except TypeError as error:
            raise InputError(
                f"The data cannot be sent to a worker ({error}). Name its file instead."
            ) from error
        return Parcel(stream.getvalue(), frozenset(needs))

    def _name_of(self, part: Lasting) -> str:
        if id(part) not in self._names:
            self._names[id(part)] = (name := uuid.uuid4().hex), part
            self.parcels[name] = self.pack(part)
        return self._names[id(part)][0]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, part: object) -> Any:
        return self.apart(part)


def unpack(content: bytes, lasting: Mapping[str, bytes], kept: dict[str, Any]) -> Any:
    """Only ever of what this run packed, and sent over its own connection to the scheduler."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            if name not in kept:
                kept[name] = unpack(lasting[name], lasting, kept)
            return kept[name]

    return Unpickler(io.BytesIO(content)).load()
