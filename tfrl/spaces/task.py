"""What an agent knows about its environment."""

import dataclasses
from typing import Any, Self

from gymnasium import spaces

from tfrl.errors import UsageError
from tfrl.settings.run import EnvSettings
from tfrl.spaces.observations import ObservationLayout
from tfrl.spaces.serial import space_from_json, space_to_json


@dataclasses.dataclass(frozen=True)
class Task:
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    env: EnvSettings = dataclasses.field(default_factory=EnvSettings)
    """How to make the environment again, as far as that is known."""
    family: str | None = None

    @property
    def frames(self) -> int:
        """The frames that are stacked in an observation."""
        return self.env.frame_stack or 1

    def as_json(self) -> dict[str, Any]:
        return {
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "environment": self.env.as_json(),
            "family": self.family,
        }

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> Self:
        return cls(
            space_from_json(description["observation_space"]),
            space_from_json(description["action_space"]),
            EnvSettings.picked_from(description["environment"]),
            description["family"],
        )

    def check_fits(self, other: "Task") -> None:
        """Refuses an environment that a policy made for this task cannot act in."""
        if _shapes(self) != _shapes(other):
            raise UsageError(
                f"The policy was made for observations {_shapes(self)}, and the environment "
                f"gives {_shapes(other)}."
            )
        if space_to_json(self.action_space) != space_to_json(other.action_space):
            raise UsageError(
                f"The policy was made for actions {self.action_space}, and the environment "
                f"takes {other.action_space}."
            )


def _shapes(task: Task) -> dict[str, str]:
    # An environment may declare other bounds for the same observations.
    return {
        leaf.name: (
            f"{leaf.dtype.name}{list(leaf.shape)}"
            if isinstance(leaf.space, spaces.Box | spaces.MultiBinary)
            else str(leaf.space)
        )
        for leaf in ObservationLayout(task.observation_space).leaves
    }
