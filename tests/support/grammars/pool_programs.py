"""Random programs that add to pools, remove from them and follow their handles."""

import functools
import random
import textwrap

import packed  # noqa: F401
from packed import Array, Handle, HashMap, PackedObject, Pool, Ref, i32, text
from whole_programs import attempted, check_program, filled


class Beast(PackedObject):
    hp: i32 = 1
    prey: Handle["Beast"] | None = None
    seen: i32 = 0

    def heal(self):
        self.hp += 1
        return self.hp


class Lair(PackedObject):
    name: text = ""
    note: Ref[object] = None
    owner: Handle[Beast] | None = None


# Each of these changes a pool that its caller may be in the middle of using.
def cull(pool):
    del pool[pool.handles()[0]]
    return 0


def breed(pool):
    for hp in range(9):
        pool.add(Beast(hp))
    return 1


FORMS = {
    "pool": "pack | pack | pack | other",
    "handle": "h | h | g | gone | foreign | {pool}.add({row}) | {pool}.handles()[{index}] "
    "| kept[{index}] | ({beast}.prey or h) | ({handle} if {test} else {handle})",
    "key": "h | {handle} | {handle} | None | {beast}.prey | lairs[k].owner",
    "beast": "pack[h] | other[g] | {pool}[{handle}] | {pool}.at({index}) | {pool}.get({key}) "
    "| {pool}.load({handle}) | {pool}.get({key}, spare) | {pool}.pop({handle})",
    "row": "Beast(n) | spare | Beast({int}, {key}) | ({int}, {key}) | pack[{handle}]",
    "int": "n | 2 | 7 | len({pool}) | {beast}.hp | {beast}.hp | ({int} + {effect}) "
    "| ({effect} - {int}) | ({int} * 999999999) | sum(b.hp for b in {pool}) "
    "| scores.get({handle}, -1) | counts.get({handle}, -1) | len(lairs[k].name)",
    "effect": "cull(pack) | breed(pack) | cull({pool}) | breed({pool}) | {beast}.heal()",
    "index": "0 | -1 | 1 | n",
    "test": "({key} in {pool}) | ({handle} == {key}) | ({beast} is None) | (not {pool}) "
    "| ({int} < {int}) | ({handle} in kept) | ({handle} in scores) | (pack == other)",
    "step": "h = {handle} | g = {handle} | n = {int} % 5 | out.append({int}) | out.append({key}) "
    "| out.append({test}) | {beast}.hp = {int} | {beast}.hp += {int} | {beast}.prey = {key} "
    "| del {pool}[{handle}] | out.append({pool}.pop({key}, None)) | {pool}.store({handle}, spare) "
    "| kept.append({handle}) | kept.extend({pool}.extend([{row}, {row}])) | {pool}.clear() "
    "| {pool}.keep(lambda b: b.hp != n) | {pool}.sort(key=lambda b: -b.hp) | {pool}.sort(by='hp') "
    "| {pool}.reserve(50) | {pool}.shrink_to_fit() | pack, other = other, pack "
    "| scores[{handle}] = {int} | counts[{handle}] = {int} | {effect} "
    "| k = lairs.add(Lair('A long name that moves out', out, {key})) | del lairs[k] "
    "| lairs[k].note = [{int}] | out.append(lairs.pop(k)) | out.append(lairs[k].note)",
    "lane": "b.hp += i | n += b.hp | b.seen = b.hp if b.prey in pack else 0 "
    "| if (p := pack.get(b.prey)) is not None: b.seen = p.hp | if b.hp > 3: b.prey = None; n += 1",
    "block": "{step} | {step} | {step} | if {test}:\n    {step}\nelse:\n    {step} "
    "| b = {beast}\n{step}\nb.hp += 1 "
    "| for b in {pool}:\n    {step}\n    b.hp += 1\n    if len(pack) + len(other) > 40:\n"
    "        break "
    "| for g in {pool}.handles():\n    {step} "
    "| for g, b in {pool}.items():\n    out.append((g, b.hp))\n    if len(out) % 3 == 0:\n"
    "        break\n    {step} "
    "| for b in {pool}:\n    if (p := {pool}.get(b.prey)) is not None:\n        p.hp -= b.hp "
    "| for i in packed.prange(len(pack)):\n    b = pack.at(i)\n    {lane}\n"
    "    for _ in range(i % 3):\n        {lane}",
}
PARAMETERS = "pack, other, lairs, h, g, k, gone, foreign, kept, scores, counts, spare, n"


def source(blocks):
    body = "\n".join(["out = []", *map(attempted, blocks), "return out, h, g, k, n"])
    return f"def run({PARAMETERS}):\n" + textwrap.indent(body, "    ")


def arguments(is_aliased):
    pack, lairs, last = Pool[Beast](), Pool[Lair](), None
    for hp in (3, 1, 4, 5, 9, 2):
        last = pack.add(Beast(hp, last))
    _, gone, h, *_ = pack.handles()
    del pack[gone]
    other = pack if is_aliased else Pool[Beast]([(6, h), (8,)])
    g, foreign = other.handles()[1], Pool[Beast]().add(Beast())
    k = lairs.add(Lair("den", [1], h))
    kept, counts = Array[Handle[Beast]]([last, gone]), HashMap[Handle[Beast], int]({g: 2})
    return pack, other, lairs, h, g, k, gone, foreign, kept, {h: 1}, counts, Beast(11), 1


def check(seed, length=4):
    chooser = random.Random(seed)
    blocks = [filled(FORMS, chooser, "block", chooser.choice([1, 2, 2, 3])) for _ in range(length)]
    makers = [functools.partial(arguments, is_aliased) for is_aliased in (False, True)]
    options = {"parallel": True} if "prange" in "".join(blocks) else {}
    check_program(blocks, source, globals(), makers, **options)
