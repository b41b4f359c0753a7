"""Splits formulas into tokens, parses them by recursive descent, and evaluates the trees."""

from __future__ import annotations

import random

NAMES = {"width": 3, "height": 14, "depth": 15, "rate": 92, "count": 65}
MODULUS = 1_000_003


def prepare(size: int) -> list[str]:
    draw = random.Random(1)

    def formula(depth: int) -> str:
        if depth == 0 or draw.random() < 0.2:
            return draw.choice([*NAMES, str(draw.randrange(1000))])
        text = f"{formula(depth - 1)} {draw.choice('+-*')} {formula(depth - 1)}"
        return f"({text})" if draw.random() < 0.4 else text

    return [formula(5) for _ in range(size // 20 + 1)]


class Token:
    kind: str
    text: str

    def __init__(self, kind: str, text: str) -> None:
        self.kind = kind
        self.text = text


def tokens_of(source: str) -> list[Token]:
    tokens = []
    at = 0
    while at < len(source):
        start, letter = at, source[at]
        at += 1
        if letter.isspace():
            continue
        if letter.isdigit():
            while at < len(source) and source[at].isdigit():
                at += 1
            tokens.append(Token("number", source[start:at]))
        elif letter.isalpha():
            while at < len(source) and source[at].isalnum():
                at += 1
            tokens.append(Token("name", source[start:at]))
        elif letter in "+-*()":
            tokens.append(Token("symbol", letter))
        else:
            raise SyntaxError(f"unexpected {letter!r} at {start}")
    tokens.append(Token("end", ""))
    return tokens


class Node:
    def value(self, names: dict[str, int]) -> int:
        raise NotImplementedError


class Number(Node):
    number: int

    def __init__(self, number: int) -> None:
        self.number = number

    def value(self, names: dict[str, int]) -> int:
        return self.number


class Name(Node):
    name: str

    def __init__(self, name: str) -> None:
        self.name = name

    def value(self, names: dict[str, int]) -> int:
        return names[self.name]


class Operation(Node):
    symbol: str
    left: Node
    right: Node

    def __init__(self, symbol: str, left: Node, right: Node) -> None:
        self.symbol = symbol
        self.left = left
        self.right = right

    def value(self, names: dict[str, int]) -> int:
        left, right = self.left.value(names), self.right.value(names)
        if self.symbol == "+":
            return (left + right) % MODULUS
        if self.symbol == "-":
            return (left - right) % MODULUS
        return left * right % MODULUS


class Parser:
    tokens: list[Token]
    at: int

    def __init__(self, source: str) -> None:
        self.tokens = tokens_of(source)
        self.at = 0

    def peek(self) -> str:
        return self.tokens[self.at].text

    def take(self) -> Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def sum(self) -> Node:
        node = self.product()
        while self.peek() in ("+", "-"):
            node = Operation(self.take().text, node, self.product())
        return node

    def product(self) -> Node:
        node = self.atom()
        while self.peek() == "*":
            node = Operation(self.take().text, node, self.atom())
        return node

    def atom(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return Number(int(token.text))
        if token.kind == "name":
            return Name(token.text)
        node = self.sum()
        if token.text != "(" or self.take().text != ")":
            raise SyntaxError(f"unbalanced brackets before token {self.at}")
        return node


def work(sources: list[str]) -> list[int]:
    return [sum(Parser(source).sum().value(NAMES) for source in sources)]
