"""`--config`: the settings of another run, as if they had been typed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfrl.base.errors import UsageError, suggestion, warn
from tfrl.base.files import as_path
from tfrl.base.run_directory import RunDirectory, read_config
from tfrl.base.settings import Settings, parse, setting
from tfrl.cli.trust import require_expert_again, require_modules_again
from tfrl.core.settings import AgentSettings
from tfrl.spaces.env_settings import EnvSettings

_OF_THAT_RUN = ("run_dir", "resume")


@dataclass(frozen=True)
class ConfigSettings(Settings):
    config: str | None = setting(
        None, "A run's config.json, whose settings a new run takes. Other flags win."
    )


def over_config(
    kind: type[AgentSettings], others: Sequence[type[Settings]], given: dict[str, Any]
) -> dict[str, Any]:
    """The flags over the file's settings. An algorithm's own setting `config` names no file."""
    if "config" in kind.names() or given.get("config") is None:
        return given
    if (path := as_path(given["config"])).is_dir():
        path = RunDirectory(path).config
    if not path.is_file():
        raise UsageError(f"--config must name a run's config.json, and there is no file {path}.")
    config = read_config(path)
    if config["app"] != kind.app:
        raise UsageError(f"{path} is the config of a run of {config['app']}, not of {kind.app}.")
    fields = {field.name: field for each in (*others, kind) for field in each.fields()}
    saved = {}
    for name, value in (kind.earlier_values() | config["settings"]).items():
        if name not in fields:
            raise UsageError(f"{path} has an unknown setting {name}.{suggestion(name, fields)}")
        if name not in _OF_THAT_RUN:
            try:
                saved[name] = parse(fields[name], value)
            except UsageError as error:
                raise UsageError(f"In {path}, {error}") from None
    require_modules_again(EnvSettings.picked_from(saved), given)
    require_expert_again(saved, given)
    if saved.get("distribute", "none") != "none" and "distribute" not in given:  # it opens a port
        raise UsageError(
            f"{path} is of a run with several workers. Give --distribute=multi_worker again, or "
            "--distribute=none."
        )
    if own := config.get("factories"):
        warn(
            f"The run of {path} had its own {' and '.join(own)}, which --config cannot carry over."
        )
    # The file has every setting, so a preset that went under it would change nothing.
    if "preset" in given:
        return saved | kind.with_presets(None, given)
    if given.get("recurrent") and not saved.get("recurrent"):
        return saved | kind.with_presets(None, given) | {"preset": saved.get("preset")}
    return saved | given
