"""Bytecode as a graph of steps that is alike in each version of Python.

Unconditional jumps and the interpreter's own bookkeeping are left out.
"""

from __future__ import annotations

import dis
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from lanewise._frontend.source.decompiler.instructions import Body, Inlined, Instructions, instructions_of

Action: TypeAlias = tuple[str, Any]


@dataclass(eq=False, repr=False)
class Step:
    """One instruction. Four kinds may go on to `other`:

    BRANCH    pops a value, and goes there if it is false
    AND, OR   go there, keeping the value, if it settles the result; or else pop it
    FOR_ITER  goes there when the iterator is spent
    """

    name: str
    argument: Any
    place: float  # grows in the order of the source
    position: dis.Positions
    depth: int  # of the stack before it, iterators aside
    loops: tuple[int, ...]  # names the `for` loops that it is in
    next: Step | None = None
    other: Step | None = None

    @property
    def successors(self) -> list[Step]:
        return [step for step in (self.next, self.other) if step]


class _StackState(NamedTuple):
    depth: int = 0
    iterators: tuple[tuple[int, int], ...] = ()  # the depth of each, and the offset of its loop


TESTS = ("BRANCH", "AND", "OR")
EXITS = ("RETURN_VALUE", "RAISE_VARARGS")
_SKIPPED = {
    *("NOP", "RESUME", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "KW_NAMES", "TO_BOOL", "END_FOR"),
    *("MAKE_CELL", "COPY_FREE_VARS", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
    *("NOT_TAKEN", "POP_ITER"),
}
_INTRINSICS = {"INTRINSIC_UNARY_POSITIVE": "UNARY_POSITIVE", "INTRINSIC_LIST_TO_TUPLE": "LIST_TO_TUPLE"}


def steps_of(body: Body) -> Step:
    """Return the first step of a function or a comprehension, from which the others can be reached."""
    if isinstance(body, Inlined):
        code, instructions = body.code, body.instructions
    else:
        code, instructions = body, instructions_of(body)
    indices = {instruction.offset: index for index, instruction in enumerate(instructions)}
    states = _states(instructions, indices)
    groups: dict[int, list[Step]] = {}
    keywords: tuple[str, ...] = ()
    for index, state in sorted(states.items()):
        instruction = instructions[index]
        is_idle = _drops_iterator(instructions, index, state)
        actions = [] if is_idle else _actions(code, instructions, index, keywords)
        if instruction.opname in ("KW_NAMES", "CALL"):
            keywords = code.co_consts[instruction.arg or 0] if instruction.opname == "KW_NAMES" else ()
        depth, loops = state.depth - len(state.iterators), tuple(loop for _, loop in state.iterators)
        groups[index] = []
        for count, (name, argument) in enumerate(actions or [("NOP", None)]):
            place = index + count / (len(actions) + 1)
            argument = len(loops) if name == "FOR_ITER" else argument  # which tells the iterators apart
            position = instruction.positions or dis.Positions()
            groups[index].append(Step(name, argument, place, position, depth, loops))
            depth += name.startswith("LOAD") - name.startswith("STORE")
    for index, group in groups.items():
        instruction, last = instructions[index], group[-1]
        for step, following in itertools.pairwise(group):
            step.next = following
        targets = [groups[target][0] for target, _ in _targets(instruction, index, indices)]
        if last.name == "BRANCH" and instruction.opname.endswith(("IF_TRUE", "IF_NONE")):
            targets.reverse()
        last.next, last.other = (*targets, None, None)[:2]
    return _simplified(groups[0][0])


def reachable(first: Step) -> list[Step]:
    """Return the steps in the order of the source."""
    found, pending = {first}, [first]
    while pending:
        fresh = {step for step in pending.pop().successors if step not in found}
        found |= fresh
        pending += fresh
    return sorted(found, key=lambda step: step.place)


def _targets(instruction: dis.Instruction, index: int, indices: dict[int, int]) -> Iterator[tuple[int, bool]]:
    """Yield the index of each instruction that may come next, and whether a jump leads there."""
    if not instruction.opname.startswith(("RETURN", "RAISE", "JUMP_FORWARD", "JUMP_BACKWARD")):
        yield index + 1, False
    if instruction.opcode in dis.hasjrel:
        yield indices[instruction.argval], True


def _states(instructions: Instructions, indices: dict[int, int]) -> dict[int, _StackState]:
    """Return the depth of the stack, and the iterators on it, before each instruction that can be reached."""
    states, pending = {0: _StackState()}, [0]
    while pending:
        index = pending.pop()
        instruction, (depth, iterators) = instructions[index], states[index]
        if instruction.opname == "FOR_ITER":
            iterators = (*iterators, (depth, instruction.offset))
            states[index] = _StackState(depth, iterators)
        elif instruction.opname == "POP_TOP" and _drops_iterator(instructions, index, states[index]):
            iterators = iterators[:-1]
        for target, jumps in _targets(instruction, index, indices):
            if target not in states:
                after = depth + dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)
                states[target] = _StackState(after, tuple(held for held in iterators if held[0] <= after))
                pending.append(target)
    return states


def _drops_iterator(instructions: Instructions, index: int, state: _StackState) -> bool:
    """Return whether this instruction only clears up after a `for` loop, maybe under a value to return."""
    if not state.iterators:
        return False
    above, name = state.depth - state.iterators[-1][0], instructions[index].opname
    if name == "POP_TOP":
        before = instructions[index - 1]
        return above == 0 or (above == 1 and (before.opname, before.arg) == ("SWAP", 2))
    return name == "SWAP" and above == 1


def _actions(
    code: CodeType, instructions: Instructions, index: int, keywords: tuple[str, ...]
) -> list[Action]:
    """Return the name and the argument of each step that an instruction stands for."""
    instruction = instructions[index]
    name, value, bits = instruction.opname, instruction.argval, instruction.arg or 0
    match name.split("_"):
        case _ if name in _SKIPPED:
            return []
        case [verb, "FAST" | "DEREF" | "CLOSURE"] | [verb, "FAST", "CHECK" | "BORROW"]:
            return [(verb, (value, "free" if value in code.co_freevars else "local"))]
        case [verb, "GLOBAL"]:
            return [(verb, (value, "global"))]
        case ["LOAD", "METHOD"]:
            return [("LOAD_ATTR", value)]
        case ["LOAD", "CONST"] | ["LOAD", "SMALL", "INT"]:
            return _constant(value)
        case ["LOAD", "COMMON", "CONSTANT"] if instruction.argrepr == "AssertionError":
            return [("LOAD_ASSERTION_ERROR", None)]
        case ["LOAD", "COMMON", "CONSTANT"]:
            return [("LOAD", (instruction.argrepr, "global"))]
        case ["GET", "ITER"]:
            user = next(later for later in instructions[index + 1 :] if later.opname not in _SKIPPED)
            if user.opname == name:  # late releases of Python 3.13 repeat it in a generator's inner loops
                return []
            return [(name if user.opname == "FOR_ITER" else "FIRST_ITERABLE", None)]
        case ["YIELD", "VALUE"]:
            return [("ELEMENT", "generator")]
        case ["LIST", "APPEND"] if bits > 1:  # the list is under the iterators of a comprehension
            return [("ELEMENT", "list"), ("POP_TOP", None)]
        case ["CALL", "FUNCTION", "EX"] if instruction.arg is None:  # Python 3.14 pushes null for no keywords
            before = (part.opname for part in reversed(instructions[:index]) if part.opname != "NOP")
            return [(name, int(next(before) in ("BUILD_MAP", "MAP_ADD", "DICT_MERGE")))]
        case ["LOAD", "SUPER", "ATTR"]:
            return [("SUPER", bool(bits & 2)), ("LOAD_ATTR", value)]
        case ["RETURN", "CONST"]:
            return [("LOAD_CONST", value), ("RETURN_VALUE", None)]
        case ["POP", "JUMP", *_, "NONE"]:
            return [("LOAD_CONST", None), ("IS_OP", 0), ("BRANCH", None)]
        case ["POP", "JUMP", *_]:
            return [("BRANCH", None)]
        case ["JUMP", "IF", truth, "OR", "POP"]:
            return [("OR" if truth == "TRUE" else "AND", None)]
        case ["BINARY" | "STORE" as verb, "SLICE"]:
            return [("BUILD_SLICE", 2), (f"{verb}_SUBSCR", None)]
        case ["BINARY", "OP"]:
            return [("BINARY_SUBSCR", None) if instruction.argrepr == "[]" else (name, instruction.argrepr)]
        case ["CALL"]:
            return [(name, (bits, keywords))]
        case ["CALL", "INTRINSIC", "1"]:
            return [(_INTRINSICS.get(instruction.argrepr, name), None)]
        case ["MAKE", "FUNCTION"]:
            return [(name, None), *(("SET_FUNCTION_ATTRIBUTE", bit) for bit in (8, 4, 2, 1) if bits & bit)]
        case ["FORMAT", "VALUE"]:
            return [("FORMAT", (bits & 3, bits > 3))]
        case ["FORMAT", "SIMPLE"] | ["FORMAT", "WITH", "SPEC"]:
            return [("FORMAT", (0, name != "FORMAT_SIMPLE"))]
        case ["CONVERT", "VALUE"]:
            return [(name, bits)]
    return [(name, value)]


def _constant(value: object) -> list[Action]:
    """Return the steps that load a constant. Slices are built, though Python 3.14 folds some of them."""
    if isinstance(value, slice):
        bounds = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
        return [*(("LOAD_CONST", bound) for bound in bounds), ("BUILD_SLICE", len(bounds))]
    if isinstance(value, tuple) and any(isinstance(item, slice) for item in value):
        return [*(action for item in value for action in _constant(item)), ("BUILD_TUPLE", len(value))]
    return [("LOAD_CONST", value)]


def _simplified(first: Step) -> Step:
    """Apply all the peephole optimisations that Python applies only in some places, such as within a line."""
    for rewrite in (_join_test, _fold_constant, _skip_retest):
        first = _without_gaps(first)
        for step in reversed(reachable(first)):
            rewrite(step)
    return _without_gaps(first)


def _without_gaps(first: Step) -> Step:
    for step in reachable(first):
        step.next, step.other = step.next and _landing(step.next), step.other and _landing(step.other)
    return _landing(first)


def _landing(step: Step) -> Step:
    """Return the first step from here on that does something."""
    passed = set()
    while step.name == "NOP" and step.next:
        if step in passed:
            step.name = "PASS"  # an endless loop of nothing
            break
        passed.add(step)
        step = step.next
    return step


def _join_test(step: Step) -> None:
    """Make one step of the three that `and` and `or` take from Python 3.12 on."""
    test = step.next
    if (step.name, step.argument) == ("COPY", 1) and test and test.name == "BRANCH":
        going, kept = sorted(test.successors, key=lambda successor: successor.place)
        if going.name == kept.name == "POP_TOP":  # as Python 3.14 leaves the `or` of `(a or b) and c`
            step.name, step.argument = "BRANCH", None
            step.next, step.other = (successor.next for successor in test.successors)
        elif going.name == "POP_TOP":
            step.name, step.argument = "AND" if going is test.next else "OR", None
            step.next, step.other = going.next, kept


def _fold_constant(step: Step) -> None:
    """Skip a test of a constant, and a constant that is thrown away."""
    while (
        step.name == "LOAD_CONST" and step.next and (user := _landing(step.next)).name in (*TESTS, "POP_TOP")
    ):
        if user.name == "POP_TOP" or bool(step.argument) == (user.name != "OR"):
            step.name, step.next = "NOP", user.next
        else:
            step.name, step.next = "NOP" if user.name == "BRANCH" else step.name, user.other


def _skip_retest(step: Step) -> None:
    """Do not test again a value that `and` or `or` has kept."""
    test = step.other
    if step.name not in ("AND", "OR") or test is None or test.name not in TESTS:
        return
    if test.name == step.name:
        step.other = test.other
    elif step.name == "AND":
        step.name, step.other = "BRANCH", test.next if test.name == "OR" else test.other
    else:
        step.name, step.next, step.other = "BRANCH", test.next, step.next
