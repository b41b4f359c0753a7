"""A pool does what a dict from handles to records does, through any series of changes."""

import copy
import pickle

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, multiple, rule

from packed import Handle, PackedObject, Pool, i16, text


class Node(PackedObject):
    rank: i16
    label: text
    next: Handle["Node"] | None


ranks = st.integers(-5, 5)


def fields(rank, link):
    return rank, "a label that moves out" * (rank % 2), link


class PoolMachine(RuleBasedStateMachine):
    handles = Bundle("handles")

    def __init__(self):
        super().__init__()
        self.pool, self.model, self.given = Pool[Node](), {}, set()

    def note(self, handle, row):
        assert handle not in self.given
        self.given.add(handle)
        self.model[handle] = row
        return handle

    @rule(target=handles, rank=ranks, link=st.none() | handles)
    def add(self, rank, link):
        return self.note(self.pool.add(Node(*fields(rank, link))), fields(rank, link))

    @rule(target=handles, many=st.lists(ranks, max_size=12))
    def extend(self, many):
        rows = [fields(rank, None) for rank in many]
        return multiple(*map(self.note, self.pool.extend(rows), rows))

    @rule(handle=handles)
    def pop(self, handle):
        row = self.model.pop(handle, None)
        assert self.pool.pop(handle, None) == (row and Node(*row))

    @rule(handle=handles)
    def delete(self, handle):
        if self.model.pop(handle, None):
            del self.pool[handle]

    @rule(handle=handles, rank=ranks, link=handles)
    def store(self, handle, rank, link):
        if handle in self.model:
            self.model[handle] = fields(rank, link)
            self.pool.store(handle, Node(*fields(rank, link)))

    @rule(least=ranks)
    def keep(self, least):
        before = self.pool.handles()
        self.pool.keep(lambda node: node.rank >= least)
        self.model = {handle: row for handle, row in self.model.items() if row[0] >= least}
        assert self.pool.handles() == [handle for handle in before if handle in self.model]

    @rule(reverse=st.booleans())
    def sort(self, reverse):
        order = sorted(self.pool.handles(), key=lambda h: self.model[h][0], reverse=reverse)
        self.pool.sort(by="rank", reverse=reverse)
        assert self.pool.handles() == order

    @rule()
    def clear(self):
        self.pool.clear()
        self.model.clear()

    @rule(capacity=st.integers(0, 50))
    def reallocate(self, capacity):
        self.pool.shrink_to_fit()
        self.pool.reserve(capacity)

    @rule(way=st.sampled_from([copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]))
    def replace_by_a_copy(self, way):
        original, self.pool = self.pool, way(self.pool)
        assert self.pool.handles() == original.handles()
        original.clear()

    @invariant()
    def agree(self):
        pool, model = self.pool, self.model
        assert len(pool) == len(model)
        assert {h: (n.rank, n.label, n.next) for h, n in pool.items()} == model
        for handle in self.given:
            assert (handle in pool) == (handle in model)
            assert pool.get(handle) == (Node(*model[handle]) if handle in model else None)


TestPool = PoolMachine.TestCase
TestPool.settings = settings(max_examples=40, stateful_step_count=40, deadline=None)
