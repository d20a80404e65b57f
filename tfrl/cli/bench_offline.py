"""The bench_offline app."""

import importlib.util
import json
from typing import Any

from tfrl.base.errors import UsageError, format_size
from tfrl.bench.offline import reading, updates_a_second
from tfrl.bench.settings import OfflineBenchSettings
from tfrl.bench.table import table


def run(given: dict[str, Any]) -> None:
    settings = OfflineBenchSettings(**given)
    if "d3rlpy" in settings.libraries and importlib.util.find_spec("d3rlpy") is None:
        raise UsageError("d3rlpy is not installed. See BUILD.md, or give --libraries=tfrl.")
    speeds = updates_a_second(settings)
    print(table(["IQL", "updates a second"], [[name, f"{x:,.0f}"] for name, x in speeds.items()]))
    loads = reading(settings)
    lines = [[f"{n:,}", f"{x['seconds']:.1f}", format_size(x["bytes"])] for n, x in loads.items()]
    print(table(["rows of a CSV", "seconds", "memory"], lines))
    print(json.dumps({"settings": settings.as_json(), "updates_a_second": speeds, "csv": loads}))
