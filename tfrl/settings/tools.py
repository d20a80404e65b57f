"""The settings of the apps that do not train."""

import typing
from dataclasses import dataclass
from typing import Literal

from tfrl.errors import UsageError
from tfrl.settings.fields import Settings, setting
from tfrl.settings.run import Checkpoint

Format = Literal["saved_model", "tflite"]
FORMATS: tuple[Format, ...] = typing.get_args(Format)
TOLERANCE = 1e-4


@dataclass(frozen=True)
class SavedRunSettings(Settings):
    run_dir: str | None = setting(None, "The run to take the agent from.")
    checkpoint: Checkpoint = setting("last", "The newest checkpoint, or the best by evaluation.")


@dataclass(frozen=True)
class ExportSettings(SavedRunSettings):
    out: str | None = setting(None, "The folder to write to. By default, the run's export/.")
    format: tuple[Format, ...] = setting(FORMATS, "The formats to write.")
    tolerance: float = setting(
        TOLERANCE,
        "The largest difference from the agent that is kept: a share of the action range, or "
        "for discrete actions the share that differ.",
        at_least=0,
    )

    def check(self) -> None:
        if self.run_dir is None:
            raise UsageError("Name the run to export with --run_dir.")


@dataclass(frozen=True)
class EvaluateSettings(SavedRunSettings):
    policy: str | None = setting(None, "A SavedModel folder or a .tflite file, in place of a run.")
    episodes: int = setting(10, "Episodes to play.", at_least=1)
    seed: int = setting(0, "Seeds the episodes.", at_least=0)
    video: str | None = setting(None, "An .mp4 file to record the first episode in.")

    def check(self) -> None:
        if self.video is not None and not self.video.lower().endswith(".mp4"):
            raise UsageError(f"--video must end in .mp4, not {self.video!r}.")
        if (self.run_dir is None) == (self.policy is None):
            raise UsageError("Give one of --run_dir and --policy.")
        if self.policy is not None and self.checkpoint != "last":
            raise UsageError("--checkpoint chooses within a run, so it does not go with --policy.")


@dataclass(frozen=True)
class PlotSettings(Settings):
    positional = "runs"

    runs: tuple[str, ...] = setting((), "Run directories, or folders of them. Needs no --runs=.")
    metric: str = setting("mean_return", "A column of eval.csv or of progress.csv.")
    x: Literal["step", "seconds"] = setting("step", "The horizontal axis.")
    out: str | None = setting(None, "A .png or .svg file. Without it, only the table is printed.")
    title: str | None = setting(None, "Text above the plot.")

    def check(self) -> None:
        if not self.runs:
            raise UsageError("Name at least one run, as in: tfrl plot runs/a runs/b --out=a.png")
        if self.out is not None and not self.out.lower().endswith((".png", ".svg")):
            raise UsageError(f"--out must end in .png or .svg, not {self.out!r}.")
