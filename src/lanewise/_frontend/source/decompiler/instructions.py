"""The instructions of a function, with what newer versions of Python fuse or inline taken apart again."""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeAlias

Instructions: TypeAlias = list[dis.Instruction]

COMPREHENSIONS = ("<listcomp>", "<genexpr>")
_SYNTAX = {
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), "`with`"),
    "PUSH_EXC_INFO": "`try`",
    "LOAD_BUILD_CLASS": "`class`",
    "IMPORT_NAME": "`import`",
    "BUILD_TEMPLATE": "template strings",
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING"), "`match` with classes, mappings or `*`"),
}
_COLLECTIONS = "sets and dicts"


class Unreadable(Exception):
    """The function cannot be rebuilt. `syntax` names what it uses, if that is the reason."""

    def __init__(self, line: int | None = None, syntax: str = "") -> None:
        self.line, self.syntax = line, syntax


@dataclass(eq=False, repr=False)
class Inlined:
    """A list comprehension, which from Python 3.12 on has no code object of its own."""

    code: CodeType  # of the function around it
    instructions: Instructions


Body: TypeAlias = CodeType | Inlined


def instructions_of(code: CodeType) -> Instructions:
    """Return the instructions. Each comprehension that Python has inlined is one, named `INLINED`."""
    instructions = [part for instruction in dis.get_instructions(code) for part in _split(instruction)]
    _refuse_syntax(code, instructions)
    for index, instruction in enumerate(instructions):
        # Python 3.14 inlines `any`, `all` and `tuple` of a generator, and keeps the plain call as a fallback.
        if instruction.opname == "LOAD_COMMON_CONSTANT" and instructions[index + 1].opname == "IS_OP":
            jump = next(later for later in instructions[index:] if later.opcode in dis.hasjrel)
            instructions[index - 1] = _made(instructions[index - 1], "JUMP_FORWARD", 0, jump.argval)
    if code.co_name in COMPREHENSIONS:
        instructions, _ = _loop(instructions, 0)
    return _outlined(code, instructions)


def _made(old: dis.Instruction, name: str, bits: int | None = None, value: Any = None) -> dis.Instruction:
    """Return another instruction in the place of `old`."""
    return old._replace(opname=name, opcode=dis.opmap[name], arg=bits, argval=value)


def _split(instruction: dis.Instruction) -> Iterator[dis.Instruction]:
    match instruction.opname.replace("_BORROW", "").split("_"):
        case [first, "FAST", second, "FAST"]:
            yield _made(instruction, f"{first}_FAST", 0, instruction.argval[0])
            following = instruction._replace(offset=instruction.offset + 1)
            yield _made(following, f"{second}_FAST", 0, instruction.argval[1])
        case _:
            yield instruction


def _refuse_syntax(code: CodeType, instructions: Instructions) -> None:
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unreadable(code.co_firstlineno, "`async`")
    if code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>":
        raise Unreadable(code.co_firstlineno, "generators")
    if code.co_name in ("<setcomp>", "<dictcomp>"):
        raise Unreadable(code.co_firstlineno, _COLLECTIONS)
    for index, instruction in enumerate(instructions):
        if instruction.opname in _SYNTAX:
            raise Unreadable(_line(instructions[index:]), _SYNTAX[instruction.opname])


def _line(instructions: Instructions) -> int | None:
    return next(filter(None, (part.positions and part.positions.lineno for part in instructions)), None)


def _loop(instructions: Instructions, start: int) -> tuple[Instructions, int]:
    """Return the next `for` loop as a whole function that runs over `None`, and the index after the loop."""
    head = next(at for at in range(start, len(instructions)) if instructions[at].opname == "FOR_ITER")
    end = next(at for at, part in enumerate(instructions) if part.offset == instructions[head].argval)
    while instructions[head - 1].opname == "EXTENDED_ARG":
        head -= 1
    if instructions[end].opname == "END_FOR":
        # From Python 3.13 on, it leaves the iterator for the next instruction to drop.
        end += 1 if dis.stack_effect(instructions[end].opcode) == -2 else 2
    nowhere = instructions[head]._replace(offset=-1)
    opening = [_made(nowhere, "LOAD_CONST", 0), _made(nowhere, "GET_ITER")]
    ending = [_made(instructions[end], "LOAD_CONST", 0), _made(nowhere, "RETURN_VALUE")]
    return [*opening, *instructions[head:end], *ending], end


def _outlined(code: CodeType, instructions: Instructions) -> Instructions:
    """Take the inlined comprehensions out, with the moves that save and restore their variables."""
    result: Instructions = []
    index = 0
    while index < len(instructions):
        first = instructions[index]
        if first.opname != "LOAD_FAST_AND_CLEAR":
            result.append(first)
            index += 1
            continue
        names = (part.opname for part in instructions[index:])
        opening = list(itertools.takewhile(lambda name: name != "FOR_ITER", names))
        if "BUILD_LIST" not in opening:
            raise Unreadable(_line(instructions[index:]), _COLLECTIONS)
        loop, end = _loop(instructions, index)
        moves, index = _without_restoring(instructions, end, opening.count(first.opname))
        inlined = _made(first, "NOP", None, Inlined(code, _outlined(code, loop)))
        result += [inlined._replace(opname="INLINED"), *moves]
    return result


def _without_restoring(instructions: Instructions, index: int, saved: int) -> tuple[Instructions, int]:
    """Return the moves after a comprehension as they would be with no `saved` values under its result.

    Python may have mixed them with the stores of the statement. Also return the index after them.
    """
    ours = list(range(saved + 8))  # each number stands for a value on the stack
    theirs: list[int | None] = [*ours[:-1], *[None] * saved, ours[-1]]
    moves: Instructions = []

    def swap(depth: int) -> None:
        if depth > 1:
            ours[-1], ours[-depth] = ours[-depth], ours[-1]
            moves.append(_made(instructions[index]._replace(offset=-1), "SWAP", depth, depth))

    while None in theirs:
        move = instructions[index]
        if move.opname == "SWAP" and move.argval <= len(theirs):
            theirs[-1], theirs[-move.argval] = theirs[-move.argval], theirs[-1]
        elif move.opname not in ("STORE_FAST", "POP_TOP", "NOP", "EXTENDED_ARG"):
            raise Unreadable(_line([move]))
        elif move.opname in ("STORE_FAST", "POP_TOP") and (value := theirs.pop()) is not None:
            swap(len(ours) - ours.index(value))
            ours.pop()
            moves.append(move)
        index += 1
    for place, wanted in enumerate(theirs):
        if wanted is not None and ours[place] != wanted:
            swap(len(ours) - ours.index(wanted))
            swap(len(ours) - place)
    return moves, index
