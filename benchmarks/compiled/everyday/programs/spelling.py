"""Corrects words: a trie gives the candidates, and the edit distance chooses among them."""

from __future__ import annotations

import random
from collections.abc import Iterator


def prepare(size: int) -> tuple[list[str], list[str]]:
    """The words that are known, and some that have a wrong letter."""
    draw, letters = random.Random(1), "etaoinshrdlu"
    words = ["".join(draw.choices(letters, k=draw.randint(5, 9))) for _ in range(size // 4 + 1)]
    typed = draw.choices(words, k=size // 200 + 1)
    return words, [word[:3] + draw.choice(letters) + word[4:] for word in typed]


class Trie:
    children: dict[str, Trie]
    is_word: bool

    def __init__(self) -> None:
        self.children = {}
        self.is_word = False

    def add(self, word: str) -> None:
        node = self
        for letter in word:
            if letter not in node.children:
                node.children[letter] = Trie()
            node = node.children[letter]
        node.is_word = True

    def words(self, prefix: str) -> Iterator[str]:
        if self.is_word:
            yield prefix
        for letter, child in self.children.items():
            yield from child.words(prefix + letter)

    def starting_with(self, prefix: str) -> Iterator[str]:
        node = self
        for letter in prefix:
            node = node.children[letter]
        return node.words(prefix)


def distance(first: str, second: str) -> int:
    above = list(range(len(second) + 1))
    for i, left in enumerate(first, 1):
        row = [i]
        for j, right in enumerate(second, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (left != right)))
        above = row
    return above[-1]


def work(given: tuple[list[str], list[str]]) -> list[int]:
    known, typed = given
    trie = Trie()
    for word in known:
        trie.add(word)
    changes = letters = 0
    for word in typed:
        cost, best = min((distance(word, each), each) for each in trie.starting_with(word[:2]))
        changes += cost
        letters += sum(map(ord, best))
    return [changes, letters]
