"""The order of blocks, and what is live in them."""

from packed._compiler.frontend.graph import (
    Action,
    Block,
    Constant,
    Statement,
    live_variables,
    reverse_postorder,
)


def linked(*successors):
    blocks = [Block() for _ in successors]
    for block, numbers in zip(blocks, successors, strict=True):
        block.successors = [blocks[number] for number in numbers]
    return blocks


def order(blocks):
    return [blocks.index(block) for block in reverse_postorder(blocks[0])]


def live_in(blocks, *statements):
    for block, rows in zip(blocks, statements, strict=True):
        block.statements = [Statement(row[0], row[1], row[2:], line=1) for row in rows]
    live = live_variables(reverse_postorder(blocks[0]))
    return [live[block] for block in blocks]


def test_a_loop_comes_before_what_follows_it_whichever_way_it_is_left():
    assert order(linked([1], [2, 3], [1], [])) == [0, 1, 2, 3]
    assert order(linked([1], [3, 2], [1], [])) == [0, 1, 2, 3]
    assert order(linked([1], [2, 3], [5, 4], [4], [1], [])) == [0, 1, 2, 3, 4, 5]


def test_an_inner_loop_comes_before_the_rest_of_the_outer():
    assert order(linked([1], [5, 2], [4, 3], [5, 2], [1], [])) == [0, 1, 2, 3, 4, 5]


def test_handlers_are_reached_and_other_blocks_are_not():
    blocks = linked([2], [2], [], [2])
    blocks[0].handler = blocks[1]
    assert order(blocks) == [0, 1, 2]


def test_a_long_chain_needs_no_recursion():
    blocks = linked(*([n + 1] for n in range(5000)), [])
    assert reverse_postorder(blocks[0]) == blocks


def test_next_assigns_its_target_only_when_there_is_an_item():
    def before_a_loop_that_returns(result):
        return live_in(
            linked([1], [2, 3], [1], []),
            [(Action.JUMP, None)],
            [(Action.NEXT, "x", "it")],
            [(Action.MOVE, "y", "x"), (Action.JUMP, None)],
            [(Action.RETURN, None, result)],
        )

    assert before_a_loop_that_returns(Constant(1)) == [{"it"}, {"it"}, {"it", "x"}, set()]
    assert before_a_loop_that_returns("x")[0] == {"it", "x"}


def test_what_a_handler_reads_is_live_before_it_is_assigned():
    blocks = linked([], [])
    blocks[0].handler = blocks[1]
    assert live_in(
        blocks,
        [(Action.CALL, "x", "f"), (Action.MOVE, "y", "x"), (Action.RETURN, None, "y")],
        [(Action.CATCH, "error"), (Action.CALL, None, "x", "error"), (Action.RETURN, None, "x")],
    ) == [{"f", "x"}, {"x"}]
