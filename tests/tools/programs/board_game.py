"""Random games between pieces that each move in their own way."""

import enum
import random

SIZE = 5


class Side(enum.Enum):
    WHITE = "w"
    BLACK = "b"


class Square:
    def __init__(self, row, column):
        self.place = (row, column)
        self.piece = None


class Piece:
    def __init__(self, side, square):
        self.side = side
        self.square = square
        square.piece = self

    def steps(self):
        raise NotImplementedError

    def targets(self, board):
        row, column = self.square.place
        for down, right in self.steps():
            if 0 <= row + down < SIZE and 0 <= column + right < SIZE:
                square = board.squares[(row + down) * SIZE + column + right]
                if square.piece is None or square.piece.side is not self.side:
                    yield square


class King(Piece):
    def steps(self):
        for down in (-1, 0, 1):
            for right in (-1, 0, 1):
                if down or right:
                    yield down, right


class Knight(Piece):
    def steps(self):
        yield from ((1, 2), (2, 1), (-1, 2), (-2, 1), (1, -2), (2, -1), (-1, -2), (-2, -1))


class Board:
    def __init__(self):
        self.squares = [Square(row, column) for row in range(SIZE) for column in range(SIZE)]
        self.pieces = []
        for side, first in (Side.WHITE, 0), (Side.BLACK, SIZE * SIZE - 3):
            self.pieces.append(King(side, self.squares[first]))
            self.pieces.append(Knight(side, self.squares[first + 2]))


def play(board, turns):
    side = Side.WHITE
    for turn in range(turns):
        piece = random.choice([piece for piece in board.pieces if piece.side is side])
        target = random.choice(list(piece.targets(board)))
        match target.piece:
            case King():
                return turn
            case Knight() as taken:
                board.pieces.remove(taken)
        piece.square.piece = None
        piece.square, target.piece = target, piece
        side = Side.BLACK if side is Side.WHITE else Side.WHITE
    return turns


random.seed(3)
print([play(Board(), 50) for _ in range(8)])
