"""The state of a translation, and of each call within it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import NamedTuple, TypeAlias

from lanewise._frontend.source.syntax import Located, Source
from lanewise._ir import nodes as ir
from lanewise._language.builder import KernelBuilder
from lanewise._language.items import NONE, Array, Item, Record
from lanewise._options import Options
from lanewise._span import Span
from lanewise._types.overloads import Overload, registered
from lanewise.errors import TypingError

Variables: TypeAlias = dict[str, Item]
Cell: TypeAlias = "tuple[Frame, str]"  # a variable that an inner function may assign, and whose it is

WORK_LIMIT = 500_000  # statements read, operations emitted and calls inlined
CALL_WORK = 15  # about how many operations take as long to translate as one call


class PathEnds(Exception):
    """Raised when no thread goes on from here, because the code has returned, raised or jumped."""


class TooLarge(Exception):
    """The kernel is past a limit. Unlike a type error, this is never put off until a loop's types settle."""


class Snapshot(NamedTuple):
    """The variables where paths part. Only those that are assigned later need a look where they meet."""

    variables: Variables
    assignments: int  # how many came before


@dataclass(eq=False, repr=False)
class Edge:
    """A path that has reached the place where paths meet. Its block is closed once their types are joined."""

    block: ir.Block
    variables: Variables
    value: Item = NONE
    label: ir.Label | None = None  # the path breaks to this label; without one it yields


@dataclass(eq=False, repr=False)
class JumpTarget:
    """The end of a loop or a scope, and the paths that jump there."""

    label: ir.Label = field(default_factory=ir.Label)
    edges: list[Edge] = field(default_factory=list)


class Observer:
    """Adds code of its own to the user's, as the debugger and the count of lines do."""

    def starting(self, frame: Frame) -> None:
        """The kernel's body is about to be read."""

    def entering(self, frame: Frame, suite: Sequence[ast.stmt]) -> None:
        """A list of statements is about to be read. It may be an `else` that is empty."""

    def reading(self, frame: Frame, statement: ast.stmt) -> None: ...

    def passed(self, frame: Frame, statement: ast.stmt) -> None:
        """A statement has been read, and some threads go on after it."""

    def breaking(self, frame: Frame) -> None:
        """The current statement calls `breakpoint`."""

    def ending(self, frame: Frame) -> None:
        """The thread ends here."""


@dataclass(eq=False, repr=False)
class Translation:
    """What all the calls in one kernel share while it is translated."""

    build: KernelBuilder
    # `calls.call`. A call translates statements, which hold expressions, so an import would make a circle.
    call: Callable[[Frame, Located, Item, Sequence[Item], Mapping[str, Item]], Item]
    # `Callees.enter`: given the callee's frame, its options and a way to inline it, translate a call.
    enter: Callable[[Frame, Options, Callable[[Frame], Item]], Item]
    # Numba types both arms of a test on a parameter even if a call passes a literal, so the dead arm may
    # widen a result. We do the same, unless the kernel compiles only without that arm.
    prunes_arguments: bool
    typed_dead_code: bool = False  # whether that has happened, so that a second try could differ
    observer: Observer | None = None
    breakpoint: Span | None = None  # the first that has been read
    frames: list[Frame] = field(default_factory=list)  # the calls under way, from the kernel in
    hidden_frames: int = 0  # how many of those lie outside the subroutine that is being made
    sources: dict[FunctionType, Source] = field(default_factory=dict)
    depth: int = 0  # of the branches, loops and calls around the current block
    deepest: int = 0  # the greatest depth so far in the subroutine that is being made
    work: int = 0
    # For each loop that has been read, the types that its variables were last found to have.
    loop_types: dict[Hashable, Variables] = field(default_factory=dict)
    # And the structs that it was found to change, which its syntax does not show.
    loop_changes: dict[Hashable, set[str]] = field(default_factory=dict)
    overloads: Mapping[Hashable, Sequence[Overload]] = field(default_factory=registered)
    choices: dict[Hashable, object] = field(default_factory=dict)  # what each chooser gave, for some types
    iterators: dict[int, Item] = field(default_factory=dict)  # by `id`
    used_iterators: frozenset[int] = frozenset()  # on some path that leads here
    put_off: list[TypingError] | None = None  # errors met while the types of a loop may yet change
    warnings: dict[tuple[str, int, int], str] = field(default_factory=dict)  # by file, line and column

    def held_views(self) -> list[Array]:
        frames = self.frames[-1:] if self.build.on_stack else self.frames[self.hidden_frames :]
        parts = (part for frame in frames for item in frame.variables.values() for part in item.descendants())
        views = (part.as_array() if isinstance(part, Record) else part for part in parts)
        return [view for view in views if isinstance(view, Array)]

    def spend(self, amount: int = 1) -> None:
        """Count work towards the limit on a kernel's size."""
        self.work += amount
        if self.work + self.build.emitted > WORK_LIMIT:
            raise TooLarge(f"with its calls inlined, this kernel has more than {WORK_LIMIT:,} operations")


@dataclass(eq=False, repr=False)
class Frame:
    """One call of one function, as it is being translated."""

    translation: Translation
    source: Source
    function: FunctionType  # for its globals and its closure
    owner: str  # as in "kernel `advance`"
    caller: Span | None = None
    enclosing: Frame | None = None  # the frame that defined this inner function
    is_builtin: bool = False  # a builtin that is written in the kernel language blames its caller
    instance: Hashable = None  # the function, with the types of its arguments
    variables: Variables = field(default_factory=dict)
    borrowed: dict[Cell, str] = field(default_factory=dict)  # each with its name among `variables`
    assigned: list[str] = field(default_factory=list)  # the name in each assignment so far, on any path
    literals: frozenset[str] = frozenset()  # the parameters that were given constant numbers
    statement: ast.stmt | None = None  # the one that is being read
    changing_reads: set[ast.AST] = field(default_factory=set)  # names of structs that a method then changed
    returns: JumpTarget | None = None  # a kernel has none
    # For each loop around the current statement, where `break` goes and where `continue` goes.
    loops: list[tuple[JumpTarget, JumpTarget]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.build = self.translation.build

    @property
    def cells(self) -> dict[Cell, str]:
        """The variables here, borrowed or not, that an inner function may assign."""
        return self.borrowed | {(self, name): name for name in self.source.cells}

    def holder_of(self, name: str) -> Frame | None:
        """Return the frame, this one or one around it, that has a variable. A global has none."""
        holder: Frame | None = self
        while holder is not None and name not in holder.source.locals:
            holder = None if name in holder.source.declared_global else holder.enclosing
        return holder

    def assignable(self, name: str) -> str | None:
        """Return what a variable is called among `variables`, if this function may assign it."""
        if name in self.source.locals:
            return name
        holder = self.holder_of(name) if name in self.source.declared_nonlocal else None
        return self.borrowed.get((holder, name)) if holder else None

    def is_live(self, name: str, live: Container[str]) -> bool:
        return name in live or name in self.borrowed.values()

    def assign(self, name: str, item: Item | None) -> None:
        """Set a variable or, given None, delete it."""
        self.assigned.append(name)
        if item is None:
            self.variables.pop(name, None)
        else:
            self.variables[name] = item

    def snapshot(self) -> Snapshot:
        return Snapshot(self.variables, len(self.assigned))

    def span(self, node: Located) -> Span | None:
        return self.caller if self.is_builtin else self.source.span(node, self.owner, self.caller)

    def at(self, node: Located) -> KernelBuilder:
        """Return the builder, set to blame `node` for what it emits and for any error."""
        self.build.span = self.span(node)
        return self.build

    def error(self, node: Located, message: str, label: str = "", hint: str = "") -> TypingError:
        return TypingError(message, span=self.span(node), label=label, hint=hint)

    def unsupported(self, node: Located) -> TypingError:
        """Return the error for syntax that kernels cannot use."""
        what, hint = _UNSUPPORTED.get(type(node), (f"`{type(node).__name__}` syntax", ""))
        return self.error(node, f"kernels cannot use {what}", hint=hint)


_FIXED_SIZE = "use a tuple, or `cuda.local.array(size, dtype)`"
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Set: ("sets", _FIXED_SIZE),
    ast.Dict: ("dicts", "use a `cuda.struct`"),
    **dict.fromkeys((ast.SetComp, ast.DictComp), ("sets or dicts", "write a list comprehension")),
    ast.GeneratorExp: (
        "a generator here",
        "write a list comprehension, or pass it straight to `tuple`, `sum`, `min`, `max`, `any` or `all`",
    ),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), ("generators", "write a `for` loop")),
    **dict.fromkeys((ast.Await, ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith), ("`async`", "")),
    **dict.fromkeys((ast.Try, ast.TryStar), ("`try`", "test for the condition with `if`")),
    **dict.fromkeys((ast.Import, ast.ImportFrom), ("`import`", "import it outside the function")),
    ast.With: ("`with`", ""),
    ast.Match: ("`match` with classes, mappings or `*`", "match constants, enums and tuples, or write `if`"),
    ast.ClassDef: ("`class`", "define a `cuda.struct` outside the function"),
    ast.Starred: ("`*` here", ""),
}
