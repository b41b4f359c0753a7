"""Which blocks lie on every path to which, by the algorithm of Cooper, Harvey and Kennedy."""

from __future__ import annotations

from packed._compiler.ir.nodes import Block


class Dominators:
    """Each block is two nodes, a start and an end, and an error leaves from the start."""

    def __init__(self, blocks: list[Block]) -> None:
        self._starts = {block: 2 * i for i, block in enumerate(blocks)}
        sources: list[list[int]] = [[] for _ in range(2 * len(blocks))]
        # Later sources come first, so that the walk up the tree is made once for all of them.
        for block, start in reversed(self._starts.items()):
            sources[start + 1].append(start)
            for edge in block.edges:
                sources[self._starts[edge.block]].append(start + 1)
            for each in block.operations:
                if each.on_error:
                    sources[self._starts[each.on_error]].append(start)
        parents = _immediate_dominators(sources)
        # A node's subtree takes a run of numbers that begins with its own.
        self._sizes = [1] * len(parents)
        for node in range(len(parents) - 1, 0, -1):
            self._sizes[parents[node]] += self._sizes[node]
        self._numbers, next_free = [0] * len(parents), [1] * len(parents)
        for node in range(1, len(parents)):
            self._numbers[node] = next_free[parents[node]]
            next_free[parents[node]] += self._sizes[node]
            next_free[node] = self._numbers[node] + 1

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` enters `first`. A block dominates itself."""
        return self._covers(self._starts[first], second)

    def completes_before(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` runs the whole of `first`."""
        return self._covers(self._starts[first] + 1, second)

    def _covers(self, node: int, block: Block) -> bool:
        return 0 <= self._numbers[self._starts[block]] - self._numbers[node] < self._sizes[node]


def _immediate_dominators(sources: list[list[int]]) -> list[int]:
    parents = [0] + [each[0] if len(each) == 1 else -1 for each in sources[1:]]
    joins = [node for node, each in enumerate(sources) if len(each) > 1]
    has_changed, is_first = True, True
    while has_changed:
        has_changed = False
        for node in joins:
            found = -1
            for source in sources[node]:
                if is_first and source >= node:
                    continue
                while found >= 0 and found != source:
                    if found > source:
                        found = parents[found]
                    else:
                        source = parents[source]
                found = source
            has_changed |= parents[node] != found
            parents[node] = found
        is_first = False
    return parents
