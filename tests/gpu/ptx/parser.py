"""Reads PTX text. Anything that it does not recognise is an `UnknownPtx`."""

from __future__ import annotations

import re
import struct
from collections import ChainMap
from dataclasses import dataclass, field


class UnknownPtx(AssertionError):
    """The interpreter met something that it does not implement."""


@dataclass(frozen=True)
class Register:
    name: str  # unique in its function
    bits: int  # 1 for a predicate
    negated: bool = False


@dataclass(frozen=True)
class Literal:
    value: int | float
    bits: int | None = None  # the exact encoding of a float written in hexadecimal


@dataclass(frozen=True)
class Symbol:
    name: str


@dataclass(frozen=True)
class Address:
    base: Register | Symbol | Literal
    offset: int


@dataclass
class Variable:
    name: str
    space: str
    size: int | None  # None for dynamic shared memory
    alignment: int
    data: bytes = b""


@dataclass
class Instruction:
    opcode: str
    modifiers: list[str]
    operands: list  # a tuple among them is `{a, b}`, `(a, b)` or `a|b`
    guard: Register | None
    text: str


@dataclass
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    results: list[Variable]
    variables: list[Variable] = field(default_factory=list)
    body: list[Instruction | str] = field(default_factory=list)  # a string is a label


@dataclass
class Source:
    target: int = 0
    version: tuple[int, ...] = ()
    variables: list[Variable] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)


_IGNORED = re.compile(r'^\s*\.(?:file|loc)\s[^\n]*|"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S | re.M)
_TOKEN = re.compile(r"\.\w+|(?:[\w.$%]|::)+|\S")
_SPACES = (".global", ".const", ".shared", ".local", ".param")
_TYPE = re.compile(r"\.(?:[busf]|bf)(8|16|32|64)(x2)?")


def parse(text: str) -> Source:
    return _Parser(_TOKEN.findall(_IGNORED.sub(" ", text))).source()


def _literal(word: str) -> Literal:
    if word[:2] in ("0f", "0F", "0d", "0D"):
        raw = bytes.fromhex(word[2:])
        return Literal(struct.unpack(">f" if len(raw) == 4 else ">d", raw)[0], int(word[2:], 16))
    return Literal(float(word) if "." in word else int(word.rstrip("U"), 0))


def _bits(word: str) -> int:
    if word == ".pred":
        return 1
    if not (match := _TYPE.fullmatch(word)):
        raise UnknownPtx(f"unknown type {word}")
    return int(match[1]) * (2 if match[2] else 1)


class _Parser:
    def __init__(self, tokens):
        self.tokens, self.position = [*tokens, ""], 0
        self.names = ChainMap()

    def peek(self):
        return self.tokens[self.position]

    def next(self):
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token):
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token):
        if not self.accept(token):
            near = " ".join(self.tokens[max(self.position - 8, 0) : self.position + 4])
            raise UnknownPtx(f"expected {token} near: {near}")

    def listed(self, item, closer):
        items = []
        while not self.accept(closer):
            if items:
                self.expect(",")
            items.append(item())
        return items

    def source(self):
        source = Source()
        while word := self.peek():
            if word in _SPACES:
                source.variables.append(self.variable())
                self.expect(";")
                continue
            self.next()
            if word == ".version":
                source.version = tuple(map(int, self.next().split(".")))
            elif word == ".target":
                source.target = int(self.next().removeprefix("sm_"))
                if self.accept(","):
                    self.expect("debug")
            elif word == ".address_size":
                self.expect("64")
            elif word == ".section":
                self.position = self.tokens.index("}", self.position) + 1
            elif word in (".entry", ".func"):
                if function := self.function(word == ".entry"):
                    source.functions[function.name] = function
            elif word not in (".visible", ".extern", ".weak"):
                raise UnknownPtx(f"unknown directive {word}")
        return source

    def variable(self):
        space, alignment, item = self.next()[1:], 0, 0
        while self.peek().startswith("."):
            word = self.next()
            if word == ".align":
                alignment = int(self.next())
            elif word == ".ptr":  # what follows describes the memory pointed to
                self.accept(".global")
                self.position += 2 * (self.peek() == ".align")
            else:
                item = _bits(word) // 8
        name, size, data = self.next(), item, b""
        if self.accept("["):
            size = None if self.peek() == "]" else item * int(self.next())
            self.expect("]")
        if self.accept("="):
            for value in self.listed(self.operand, "}") if self.accept("{") else [self.operand()]:
                bits = value.value if value.bits is None else value.bits
                data += (bits % (1 << 8 * item)).to_bytes(item, "little")
        return Variable(name, space, size, alignment or item, data)

    def function(self, is_kernel):
        results = self.listed(self.variable, ")") if self.accept("(") else []
        name = self.next()
        parameters = self.listed(self.variable, ")") if self.accept("(") else []
        while any(map(self.accept, (".maxnreg", ".maxntid", ".minnctapersm", ".maxclusterrank"))):
            self.next()
        self.accept(".noreturn")
        if self.accept(";"):
            return None
        function = Function(name, is_kernel, parameters, results)
        self.expect("{")
        self.names = ChainMap()
        for variable in (*parameters, *results):
            self.declare(variable, f"@{name}")
        self.scope(function)
        return function

    def declare(self, variable, unique):
        self.names[variable.name] = Symbol(variable.name + unique)
        variable.name += unique
        return variable

    def scope(self, function):
        self.names = self.names.new_child()
        unique = f"@{self.position}"
        while not self.accept("}"):
            if self.accept("{"):
                self.scope(function)
            elif self.accept(".reg"):
                self.registers(unique)
            elif self.accept(".pragma"):
                self.expect(";")
            elif self.peek() in _SPACES:
                function.variables.append(self.declare(self.variable(), unique))
                self.expect(";")
            elif self.tokens[self.position + 1 : self.position + 3] == [":", ".branchtargets"]:
                name, _, _ = self.next(), self.next(), self.next()
                self.names[name] = tuple(self.listed(self.operand, ";"))
            elif self.tokens[self.position + 1] == ":":
                function.body.append(self.next())
                self.next()
            else:
                function.body.append(self.instruction())
        self.names = self.names.parents

    def registers(self, unique):
        bits = _bits(self.next())

        def declare():
            names = [self.next()]
            if self.accept("<"):
                names = [f"{names[0]}{index}" for index in range(int(self.next()))]
                self.expect(">")
            self.names.update({name: Register(name + unique, bits) for name in names})

        self.listed(declare, ";")

    def instruction(self):
        start = self.position
        guard = self.operand() if self.accept("@") else None
        opcode, *modifiers = self.next().split(".")
        operands = self.listed(self.operand, ";")
        return Instruction(opcode, modifiers, operands, guard, " ".join(self.tokens[start : self.position]))

    def operand(self):
        word = self.next()
        if word in ("{", "("):
            return tuple(self.listed(self.operand, "}" if word == "{" else ")"))
        if word == "[":
            base = self.operand()
            offset = self.operand().value if self.accept("+") else 0
            self.expect("]")
            return Address(base, offset)
        if word == "!":
            register = self.operand()
            return Register(register.name, register.bits, negated=True)
        if word == "-":
            return Literal(-self.operand().value)
        if word[0].isdigit():
            return _literal(word)
        named = self.names.get(word) or Symbol(word)
        return (named, self.operand()) if self.accept("|") else named
