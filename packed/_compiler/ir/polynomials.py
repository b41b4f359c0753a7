"""Polynomials with integer coefficients, in unknowns that are numbered."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

Monomial = tuple[int, ...]  # its unknowns, in order


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...] = ()  # in order, and none with a coefficient of 0

    @classmethod
    def of(cls, terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        sums: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            sums[monomial] = sums.get(monomial, 0) + coefficient
        return cls(tuple(sorted(term for term in sums.items() if term[1])))

    @classmethod
    def number(cls, value: int) -> Polynomial:
        return cls.of([((), value)])

    @classmethod
    def unknown(cls, unknown: int) -> Polynomial:
        return cls.of([((unknown,), 1)])

    @property
    def unknowns(self) -> set[int]:
        return {unknown for monomial, _ in self.terms for unknown in monomial}

    @property
    def constant(self) -> int:
        return dict(self.terms).get((), 0)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        other = Polynomial.number(other) if isinstance(other, int) else other
        return Polynomial.of((*self.terms, *other.terms))

    def __neg__(self) -> Polynomial:
        return Polynomial(tuple((monomial, -each) for monomial, each in self.terms))

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        pairs = ((first, second) for first in self.terms for second in other.terms)
        return Polynomial.of((tuple(sorted(m + n)), a * b) for (m, a), (n, b) in pairs)

    def without(self, is_dropped: Callable[[int], bool]) -> Polynomial:
        """With 0 for some unknowns."""
        return Polynomial(tuple(term for term in self.terms if not any(map(is_dropped, term[0]))))

    def divided_by(self, unknown: int) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder."""
        places = ((m, m.index(unknown), each) for m, each in self.terms if unknown in m)
        quotient = Polynomial.of((m[:at] + m[at + 1 :], each) for m, at, each in places)
        return quotient, self.without(unknown.__eq__)


# What each opcode makes of two polynomials.
ARITHMETIC: dict[str, Callable[[Polynomial, Polynomial], Polynomial]] = {
    "add": Polynomial.__add__,
    "offset": Polynomial.__add__,
    "sub": Polynomial.__sub__,
    "mul": Polynomial.__mul__,
}
