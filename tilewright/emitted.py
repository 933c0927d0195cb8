"""What an emitter hands to the runtime. Plain data, so that a cache hit needs no xDSL."""

from dataclasses import dataclass

from tilewright.errors import Error, Location

ALLOCATE, FREE = "tilewright_allocate", "tilewright_free"
"""The routines that every library has: one gives an array that others may keep, one drops an argument."""


@dataclass(frozen=True)
class ValueSpec:
    """An argument or result. `None` stands for a size or stride that is known only at run time."""

    dtype: str
    """An MLIR element type, such as "f32" or "i1"."""
    shape: tuple[int | None, ...] | None
    """`None` for an `index` scalar, which is passed by value."""
    strides: tuple[int | None, ...] | None = None
    """In elements; `None` for the dense row-major layout."""


@dataclass(frozen=True)
class Failure:
    """A check that the emitted code can fail, or a reason why it cannot run somewhere."""

    message: str
    location: Location | None

    def error(self, suffix: str = "") -> Error:
        return Error(self.message + suffix, self.location)


@dataclass(frozen=True)
class Need:
    """Something that emitted Triton uses, and that not every supported GPU has."""

    feature: str
    """In the plural."""
    capability: int
    location: Location | None


@dataclass(frozen=True)
class Operand:
    """Of a library call."""

    spec: ValueSpec
    place: int | None = None
    """Its number among the entry's arguments and then its new results, if it is one of those."""
    is_asked_for: bool = False
    """Whether it is an out that has no memory yet."""


@dataclass(frozen=True)
class LibraryCall:
    routine: str
    arguments: tuple[Operand, ...]
    outs: tuple[Operand, ...]
    location: Location | None


@dataclass(frozen=True)
class Entry:
    """One public function."""

    name: str
    """As written in the IR."""
    symbol: str
    """The identifier that it has in the emitted text."""
    arguments: tuple[ValueSpec, ...]
    results: tuple[ValueSpec, ...]
    donations: tuple[tuple[int, int], ...] = ()
    """The numbers of each donated argument and of the result that is left in it."""

    @property
    def new_results(self) -> dict[int, ValueSpec]:
        """Those that need memory of their own, by number."""
        in_place = {result for _, result in self.donations}
        return {number: spec for number, spec in enumerate(self.results) if number not in in_place}


@dataclass(frozen=True)
class Emitted:
    source: str
    language: str
    entries: tuple[Entry, ...]
    failures: tuple[Failure, ...]
    """Failure code `n` means `failures[n - 1]`. `source` names files without their folders."""
    isa: str | None = None
    """For C++: the name of the ISA."""
    interpret_only: tuple[Failure, ...] = ()
    """For Pallas: the ops that do not lower for a TPU."""
    needs_x64: bool = False
    """For Pallas: whether it uses 64-bit types."""
    needs: tuple[Need, ...] = ()
    has_float_atomics: bool = False
    """For Triton: whether results may differ from run to run."""
    host_reads: tuple[Failure, ...] = ()
    """For Triton: where a launcher waits for an element of a buffer, which JAX cannot trace."""
    library_calls: tuple[LibraryCall, ...] = ()
    """Emitted code calls them by number."""
    steps: tuple[str, ...] = ()
    """For C++: the name of each kernel and library call, by the number that it gives an observer."""
    libraries: tuple[str, ...] = ()
    """For C++: the shared libraries that the ops of users call."""
