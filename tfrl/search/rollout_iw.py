"""Rollout IW(1) (Bandres et al. 2018), with rollouts that follow a policy (Junyent et al. 2019)."""

import math

import numpy as np

from tfrl.search.tree import Node, Tree

_SMALLEST_CHANCE = 1e-30


class NoveltyTable:
    """The smallest depth at which each feature has been true."""

    def __init__(self) -> None:
        self._true_by_depth = [0]  # the features that were true at each depth or a smaller one

    def enter(self, features: int, depth: int) -> bool:
        """Takes in a new state. Returns whether it has a feature at a new smallest depth."""
        table = self._true_by_depth
        table += table[-1:] * (depth + 1 - len(table))
        if not features & ~table[depth]:
            return False
        for deeper in range(depth, len(table)):
            table[deeper] |= features
        return True

    def still_holds(self, features: int, depth: int) -> bool:
        """Whether a state that is met again has a feature that none has had at a smaller depth."""
        table = self._true_by_depth
        return bool(features & ~table[min(depth, len(table)) - 1])


def rollout_iw(
    tree: Tree, budget: int, gamma: float, generator: np.random.Generator
) -> list[float]:
    """Adds up to `budget` nodes. Returns a policy that is even over the root's best actions.

    Nodes that were kept from an earlier search are not entered in the table, so the search looks
    further with each step.
    """
    root, table, last_step = tree.root, NoveltyTable(), tree.steps + budget
    table.enter(root.guess.features, 0)
    solved: set[Node | None] = set()
    while root not in solved and tree.steps < last_step:
        path = [node := root]
        while node not in solved and tree.steps < last_step:
            action = _unsolved_action(node, solved, generator)
            known = node.children[action]
            path.append(node := known or tree.expand(node, action))
            is_novel = table.still_holds if known else table.enter
            if node.stops or not is_novel(node.guess.features, node.depth - root.depth):
                solved.add(node)
        for node in reversed(path[:-1]):
            node.best = max(_returns(node, gamma))
            if solved.issuperset(node.children):
                solved.add(node)
    is_best = [math.isclose(each, root.best) for each in _returns(root, gamma)]
    return [each / sum(is_best) for each in is_best]


def _returns(node: Node, gamma: float) -> list[float]:
    return [c.step.reward + gamma * c.best if c else -math.inf for c in node.children]


def _unsolved_action(node: Node, solved: set[Node | None], generator: np.random.Generator) -> int:
    pairs = zip(node.guess.prior, node.children, strict=True)
    chances = [0.0 if child in solved else chance + _SMALLEST_CHANCE for chance, child in pairs]
    left, action = generator.random() * sum(chances), 0
    for number, chance in enumerate(chances):
        if chance:
            action, left = number, left - chance
            if left < 0:
                break
    return action
