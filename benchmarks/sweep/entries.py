"""The table of work. Each entry is a statement for packed, and the same work for its peers.

The variables are those of `sides.py`. The answer is the value of a last line that is an expression,
or else the variable that the entry changes. A peer is left out where it would only share memory
that packed must copy, as a Polars `clone` does.
"""

from dataclasses import KW_ONLY, dataclass

SAME = "the same statement"


@dataclass(frozen=True)
class Entry:
    ours: str
    objects: str | None = SAME
    numpy: str | None = None
    polars: str | None = None
    _: KW_ONLY
    needs: str = ""  # traits of the kinds that it runs for
    changes: str = ""  # each run gets a new copy of this variable
    compiles: bool = False


def each(step: str, over: str = "i in spots") -> str:
    return f"for {over}: {step}"


def total(term: str, over: str = "i in spots") -> str:
    return f"r = 0\nfor {over}: r += {term}\nr"


def edit(ours: str, *peers: str | None, needs: str = "moves", changes: str = "a") -> Entry:
    return Entry(ours, *peers, needs=needs, changes=changes, compiles=True)


def loop(ours: str, *peers: str | None, needs: str = "moves") -> Entry:
    return Entry(ours, *peers, needs=needs, compiles=True)


def keyed(ours: str, *peers: str | None, changes: str = "", compiles: bool = False) -> Entry:
    return Entry(ours, *peers, needs="key", changes=changes, compiles=compiles)


# A list holds its objects by reference, so where packed copies records the list does too.
COPIES = "[T(q.x, q.n, q.w) for q in {}]".format
BY_X = "key=attrgetter('x')"
SORT_X = "a.sort('x', maintain_order=True, nulls_last=True)"
ROWS = "list(starmap(T, rows))"

MAKING = [
    Entry("C(rows)", ROWS, "np.array(rows, a.dtype)"),
    Entry("C(some)", COPIES("some"), needs="moves"),
    Entry("C(some_dicts)", "[T(**row) for row in some_dicts]", needs="moves"),
    Entry(
        "type(values)(xs)",
        None,
        "np.array(xs, values.dtype)",
        "pl.Series(xs, dtype=values.dtype)",
        needs="element",
    ),
    Entry(
        "len(C.zeros(size))",
        "len([T(v, 0, 0.0) for _ in range(size)])",
        "len(np.full(size, 0, a.dtype))",
        needs="moves",
    ),
    Entry(
        "C.from_columns(columns)",
        "list(map(T, xs, range(size), ws.tolist()))",
        None,
        "pl.DataFrame(columns, a.schema)",
        needs="column",
    ),
    Entry(
        "C.from_numpy(structured)",
        None,
        "structured.copy()",
        "pl.from_numpy(structured)",
        needs="number",
    ),
    Entry("C.from_arrow(table)", None, None, "pl.from_arrow(copied(table))", needs="table"),
    Entry("a.copy()", COPIES("a"), SAME),
    Entry("a.head()", COPIES("a[:5]"), "a[:5].copy()", needs="moves"),
    Entry("Other(a)", COPIES("a"), "a.copy()", needs="moves"),
    Entry(
        "a + b",
        COPIES("a + b"),
        "np.concatenate([a, b])",
        "pl.concat([a, b], rechunk=True)",
        needs="moves",
    ),
]

READING = [
    loop("len(a)", SAME, SAME, SAME, needs="bytes"),
    loop(total("a[i].x == v"), needs=""),
    loop(total("q.n", "q in a")),
    loop(total("q.n", "q in reversed(a)")),
    Entry("a[1:-1:2]", SAME, SAME, needs="moves"),
    loop("p in a", needs=""),
    loop("a.index(p)"),
    loop("a.count(p)"),
    Entry("v in values", SAME, SAME, SAME, needs="element"),
    Entry(
        "values.count(v)",
        SAME,
        "np.count_nonzero(values == v)",
        "(values == v).sum()",
        needs="element",
    ),
    Entry("a == b", SAME, "np.array_equal(a, b)", "a.equals(b)"),
    Entry("len(bytes(a))", None, "len(a.tobytes())", needs="bytes"),
    Entry("a.nbytes", None, SAME, needs="bytes"),
    Entry("a.capacity > 0", "len(a) > 0", needs="bytes"),
    loop(total("a.load(i).n"), total("copy(a[i]).n")),
    Entry(
        "q = a.cursor()\n" + each("a.seek(q, i)") + "\nq.n",
        each("q = a[i]") + "\nq.n",
        needs="moves",
    ),
]

EDITS = [
    edit(each("a[i].x = v"), needs="column"),
    edit(each("a.store(i, p)"), each("a[i] = copy(p)")),
    edit(
        each("empty.append(q)", "q in a"), each("empty.append(copy(q))", "q in a"), changes="empty"
    ),
    edit(
        each("empty.append(row)", "row in some_rows"),
        each("empty.append(T(*row))", "row in some_rows"),
        needs="",
        changes="empty",
    ),
    edit(each("empty.emplace(v, i, 0.5)"), each("empty.append(T(v, i, 0.5))"), changes="empty"),
    edit(
        "a.extend(b)",
        f"a.extend({COPIES('b')})",
        "np.concatenate([a, b])",
        "pl.concat([a, b], rechunk=True)",
    ),
    edit(
        each("a.pop(); a.insert(i, p)", "i in few"),
        each("a.pop(); a.insert(i, copy(p))", "i in few"),
    ),
    edit("a.reserve(2 * size)", None, "a.copy()"),
    edit("a.resize(size // 2)", "del a[size // 2 :]"),
    edit(each("a.pop()")),
    edit(each("del a[i // 2]", "i in few")),
    edit("del a[::2]"),
    edit("a.remove(p)"),
    edit(each("a.swap_remove(0)"), each("a[0] = a[-1]; a.pop()")),
    edit("a.keep(mask)", "a[:] = compress(a, mask.tolist())", "a[mask]", "a.filter(mask)"),
    edit("a.keep(lambda q: q.w < 100)", "a[:] = filter(lambda q: q.w < 100, a)"),
    edit("a.clear()"),
    edit("a.pop()\na.shrink_to_fit()", None, "a[:-1].copy()"),
    edit("a.compact()", COPIES("a"), "a.copy()"),
    edit("a.copy_from(b)", f"a[:] = {COPIES('b')}", "a[:] = b"),
]

ORDERING = [
    edit(each("a.swap(i, 0)"), each("a[i], a[0] = a[0], a[i]")),
    edit("a.reverse()", SAME, "a[::-1].copy()", "a.reverse()"),
    Entry(
        "a.shuffle(1)\nlen(a)",
        "Random(1).shuffle(a)\nlen(a)",
        None,
        "len(a.sample(fraction=1, shuffle=True, seed=1))",
        needs="moves",
        changes="a",
    ),
    edit("a.sort()", SAME, needs="compares"),
    edit(
        "a.sort(by='x')",
        f"a.sort({BY_X})",
        "a[np.argsort(a['x'], kind='stable')]",
        SORT_X,
        needs="sorts",
    ),
    edit("a.sort(by=['w', 'n'])", "a.sort(key=attrgetter('w', 'n'))", None, "a.sort('w', 'n')"),
    edit("a.sort(key=lambda q: -q.w)"),
    Entry(
        "a.argsort(by='x')",
        "sorted(range(size), key=values.__getitem__)",
        "np.argsort(values, kind='stable')",
        "a.select(pl.arg_sort_by('x', maintain_order=True, nulls_last=True))['x']",
        needs="sorts",
    ),
    Entry("ordered.bisect(v, by='x')", f"bisect(ordered, v, {BY_X})", needs="sorts compares"),
    edit(
        each("empty.heappush(q)", "q in some"),
        each("heappush(empty, copy(q))", "q in some"),
        needs="moves compares",
        changes="empty",
    ),
    edit(each("a.heappop()", "i in few"), each("heappop(a)", "i in few"), needs="moves compares"),
    edit("a.heapify()", "heapify(a)", needs="moves compares"),
]

SELECTING = [
    Entry("a.take(order)", COPIES("map(a.__getitem__, order.tolist())"), SAME, "a[order]"),
    Entry("a.filter(mask)", COPIES("compress(a, mask.tolist())"), "a[mask]", SAME),
    loop("a.filter(lambda q: q.w < 100)", "list(filter(lambda q: q.w < 100, a))"),
    Entry(
        "a.filter(a['x'] == v)",
        "[q for q in a if q.x == v]",
        "a[a['x'] == v]",
        "a.filter(pl.col('x') == v)",
        needs="column",
    ),
]

COLUMNS = [
    Entry("a['x'].copy()", "[q.x for q in a]", SAME, needs="column"),
    Entry("a['x'] = v", each("q.x = v", "q in a"), SAME, needs="column", changes="a"),
    Entry(
        "a['x'] = b['x']", each("q.x = u.x", "q, u in zip(a, b)"), SAME, needs="column", changes="a"
    ),
    Entry("a['x'] = xs", each("q.x = x", "q, x in zip(a, xs)"), SAME, needs="column", changes="a"),
    Entry(
        "a['x'] += 1",
        each("q.x += 1", "q in a"),
        SAME,
        "a.with_columns(pl.col('x') + 1)",
        needs="number",
        changes="a",
    ),
    Entry("a['x'] * a['w']", "[q.x * q.w for q in a]", SAME, SAME, needs="number"),
    Entry("a['x'].max()", "max([q.x for q in a])", SAME, SAME, needs="number"),
    Entry("a['n'].sum()", "sum([q.n for q in a])", SAME, SAME, needs="bytes"),
]

CONVERTING = [
    Entry("a.to_arrow()", None, None, "copied(a.to_arrow())", needs="table"),
    Entry(
        "sum(map(len, packed.scan(table, C, rows=100_000)))",
        None,
        None,
        "len(pl.from_arrow(copied(table)))",
        needs="bytes",
    ),
    Entry("a.to_pandas()", None, None, SAME, needs="column"),
    Entry("np.array(a)", None, SAME, needs="bytes"),
    Entry("pickle.loads(pickle.dumps(a, 5))", SAME, SAME, SAME, needs="moves"),
    Entry(
        "packed.save(path, a)\npacked.load(path, C)",
        None,
        None,
        "a.write_ipc(path)\nsynced(path)\npl.read_ipc(path.read_bytes())",
        needs="moves",
    ),
    Entry("packed.Array[T].from_buffer(raw)", None, "np.frombuffer(raw, a.dtype)", needs="bytes"),
    Entry("packed.view(T, raw)", None, "np.frombuffer(raw, a.dtype, 1)[0]", needs="bytes"),
]

RECORDS = [
    Entry(each("q = T(*row)", "row in some_rows") + "\nq"),
    Entry(total("q == p", "q in some")),
    Entry(total("q < p", "q in some"), needs="compares"),
    Entry(
        each("u = packed.replace(q, n=1)", "q in some") + "\nu",
        each("u = tools.replace(q, n=1)", "q in some") + "\nu",
        needs="moves",
    ),
    Entry(
        total("len(packed.asdict(q))", "q in some"),
        total("len(tools.asdict(q))", "q in some"),
        needs="moves",
    ),
    Entry(
        total("len(packed.astuple(q))", "q in some"),
        total("len(tools.astuple(q))", "q in some"),
        needs="moves",
    ),
    Entry(
        each("q.copy_from(p)", "q in a") + "\nq",
        each("q.x = p.x; q.n = p.n; q.w = p.w", "q in a") + "\nq",
        needs="moves",
        changes="a",
    ),
    Entry(
        "q = T(v, 0, 0.0)\n" + each("packed.store(q, 'x', v)") + "\nq",
        "q = T(v, 0, 0.0)\n" + each("setattr(q, 'x', v)") + "\nq",
        needs="moves",
    ),
    Entry(total("packed.same(q, p)", "q in some"), total("is_(q, p)", "q in some"), needs="bytes"),
    Entry("packed.zero(T)", "T(0, 0, 0.0)", needs="bytes"),
    Entry("len(packed.fields(T))", "len(tools.fields(T))", needs="bytes"),
]

SOME_KEYS = "k in some_keys"
MAPS = [
    keyed("Map(pairs)", "dict(pairs.items())"),
    keyed("Map.fromkeys(keys, 1)"),
    keyed(total("m[k]", SOME_KEYS), compiles=True),
    keyed(total("m.get(k, 0)", SOME_KEYS), compiles=True),
    keyed(total("k in m", SOME_KEYS), compiles=True),
    keyed(total("m.setdefault(k, 0)", SOME_KEYS), compiles=True),
    keyed(each("m[k] = 1", SOME_KEYS), changes="m", compiles=True),
    keyed(each("m.store(k, 1)", SOME_KEYS), each("m[k] = 1", SOME_KEYS), changes="m"),
    keyed(each("del m[k]", SOME_KEYS), changes="m", compiles=True),
    keyed(each("m.pop(k)", SOME_KEYS), changes="m", compiles=True),
    keyed(each("m.popitem()"), changes="m"),
    keyed("list(m.keys())"),
    keyed("sum(m.values())", compiles=True),
    keyed(total("n", "k, n in m.items()"), compiles=True),
    keyed("m == m2"),
    keyed("m2 == pairs"),
    keyed("m | m2"),
    keyed("m.copy()"),
    keyed("m.head()", "dict(islice(m.items(), 5))"),
    keyed("m.update(m2)", changes="m"),
    keyed("m.copy_from(m2)", "m.clear()\nm.update(m2)", changes="m"),
    keyed("m.clear()", changes="m"),
    keyed("len(m.to_arrow())", "len(pa.table({'key': list(m), 'value': list(m.values())}))"),
    keyed("len(m.to_pandas())", "len(pd.DataFrame({'key': list(m), 'value': list(m.values())}))"),
]

SETS = [
    keyed("Set(keys)"),
    keyed(total("k in s", SOME_KEYS), compiles=True),
    *(
        keyed(each(f"t.{name}(k)", SOME_KEYS), changes="t", compiles=True)
        for name in ("add", "discard")
    ),
    keyed(each("s.remove(k)", SOME_KEYS), changes="s", compiles=True),
    keyed(each("s.pop()") + "\nlen(s)", changes="s"),
    *(keyed(f"s {sign} t", compiles=True) for sign in "&|-^"),
    keyed("s & small", compiles=True),
    keyed("s == s2"),
    keyed("s <= s2"),
    *(
        keyed(f"s.{name}(t)")
        for name in ("union", "intersection", "difference", "symmetric_difference", "isdisjoint")
    ),
    *(keyed(f"s.{name}(s2)") for name in ("issubset", "issuperset")),
    *(
        keyed(f"s.{name}update(t)", changes="s")
        for name in ("", "intersection_", "difference_", "symmetric_difference_")
    ),
    keyed("s.copy()"),
    keyed("len(s.head())", "len(set(islice(s, 5)))"),
    keyed("s.copy_from(t)", "s.clear()\ns.update(t)", changes="s"),
    keyed("s.clear()", changes="s"),
    keyed("len(s.to_arrow())", "len(pa.table({'key': list(s)}))"),
    keyed("len(s.to_pandas())", "len(pd.DataFrame({'key': list(s)}))"),
]

# The peer of a pool is a dict of objects by number.
HANDLES, COUNT = "h in handles", "\nlen(pool)"
POOLS = [
    loop(total("pool[h].n", HANDLES)),
    loop(total("pool.get(h).n", HANDLES)),
    loop(total("h in pool", HANDLES)),
    loop(total("pool.load(h).n", HANDLES), total("copy(pool[h]).n", HANDLES)),
    loop(total("pool.at(i).n"), total("pool[i].n")),
    loop(total("q.n", "h, q in pool.items()")),
    Entry("len(pool.handles())", "len(list(pool))", needs="moves"),
    Entry("len(pool.copy())", "len({h: copy(q) for h, q in pool.items()})", needs="moves"),
    Entry("pool.head()", COPIES("islice(pool.values(), 5)"), needs="moves"),
    Entry("pool.nbytes > 0", "sys.getsizeof(pool) > 0", needs="bytes"),
    Entry("pool.to_arrow()", None, None, "copied(a.to_arrow())", needs="bytes"),
    Entry("pool.to_pandas()", None, None, "a.to_pandas()", needs="bytes"),
    *(
        edit(ours + COUNT, theirs + COUNT, changes="pool")
        for ours, theirs in [
            (
                each("pool.add(p)", "i in range(size)"),
                each("pool[size + i] = copy(p)", "i in range(size)"),
            ),
            ("pool.extend(b)", "pool.update(enumerate(map(copy, b), size))"),
            (each("pool.store(h, p)", HANDLES), each("pool[h] = copy(p)", HANDLES)),
            (each("del pool[h]", HANDLES),) * 2,
            (each("pool.pop(h)", HANDLES),) * 2,
            ("pool.keep(mask)", "pool = dict(compress(pool.items(), mask.tolist()))"),
            ("pool.sort(by='w')", "pool = dict(sorted(pool.items(), key=lambda item: item[1].w))"),
            ("pool.clear()",) * 2,
            ("pool.reserve(2 * size)", "pool = pool.copy()"),
            ("pool.shrink_to_fit()", "pool = pool.copy()"),
        ]
    ),
]

ON_CONTAINERS = [*MAKING, *READING, *EDITS, *ORDERING, *SELECTING, *COLUMNS, *CONVERTING]
GROUPS = {
    "Array": ON_CONTAINERS,
    "Pile": ON_CONTAINERS,
    "record": RECORDS,
    "HashMap": MAPS,
    "HashSet": SETS,
    "Pool": POOLS,
}
