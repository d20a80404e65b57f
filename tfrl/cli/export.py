"""The export app."""

from typing import Any

import tfrl
from tfrl.errors import format_size
from tfrl.files import as_path, read_json
from tfrl.run.directory import RunDirectory
from tfrl.run.exported import DESCRIPTION, DESCRIPTION_FORMAT, FILES
from tfrl.settings.tools import ExportSettings


def run(app: str, given: dict[str, Any]) -> None:
    settings = ExportSettings(**given)
    directory = RunDirectory(given["run_dir"])
    directory.read_config()
    out = as_path(settings.out or directory.export)
    agent = tfrl.load(directory.path, settings.checkpoint)
    described = tfrl.export(agent, out, settings.format, settings.tolerance)
    for folder in [out / name for name in described.get("folders", {"": ""}).values()]:
        files = read_json(folder / DESCRIPTION, DESCRIPTION_FORMAT)["files"]
        for name in dict.fromkeys(FILES[each] for each in settings.format):
            size, difference = format_size(files[name]["bytes"]), files[name]["difference"]
            print(f"{folder / name}: {size}, differs from the agent by {difference:.2g}")
