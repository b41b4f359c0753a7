"""A binary search tree, with parents."""

import random


class Node:
    def __init__(self, key, parent):
        self.key = key
        self.count = 1
        self.parent = parent
        self.left = None
        self.right = None

    def children(self):
        if self.left is not None:
            yield self.left
        if self.right is not None:
            yield self.right

    def height(self):
        return 1 + max((child.height() for child in self.children()), default=0)

    def total(self):
        return self.key * self.count + sum(child.total() for child in self.children())


class Tree:
    def __init__(self):
        self.root = None

    def add(self, key):
        parent, node = None, self.root
        while node and node.key != key:
            parent, node = node, node.left if key < node.key else node.right
        if node:
            node.count += 1
        elif parent is None:
            self.root = Node(key, None)
        elif key < parent.key:
            parent.left = Node(key, parent)
        else:
            parent.right = Node(key, parent)


def grow(tree, count):
    for _ in range(count):
        tree.add(random.randint(0, 200))
    return tree.root.height(), tree.root.total()


random.seed(1)
print(grow(Tree(), 300))
