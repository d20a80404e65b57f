"""How an object declares its state, and how that state is stored."""

from tfrl.state.walk import Rows, Stateful, Tree, capture, restore

__all__ = ["Rows", "Stateful", "Tree", "capture", "restore"]
