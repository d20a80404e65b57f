"""The manual's examples run, and its links and flags exist."""

import re
import sys

import pytest

from tests.support import ROOT, run
from tfrl.cli.main import APPS

PAGES = [ROOT / "README.md", ROOT / "BUILD.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PROGRAMS_FLAGS = {"check", "dist", "flagfile", "help", "wheel"}


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "pages",
    [
        ("docs/training.md", "docs/deployment.md", "docs/teams.md"),
        ("docs/networks.md", "docs/replay.md", "docs/teachers.md"),
    ],
)
def test_the_examples_run(pages, tmp_path):
    code = "\n".join(example for page in pages for example in examples(page))
    shortened, changes = re.subn(r"steps=\d+_000", "steps=1_050", code)
    assert changes
    (tmp_path / "examples.py").write_text(shortened)
    run([sys.executable, "examples.py"], tmp_path)
    if "docs/deployment.md" in pages:  # its control loops need no more than they say
        barred = "import sys; sys.modules.update(tfrl=None, tensorflow=None, keras=None)"
        loops = [each for each in examples("docs/deployment.md") if "env.step" in each]
        env = "import gymnasium; env = gymnasium.make('HalfCheetah-v4')"
        run([sys.executable, "-c", "\n".join([barred, env, *loops])], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = re.sub(r"```python.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    flags = {name for app in APPS.values() for kind in app.settings for name in kind.names()}
    known = flags | {f"no{name}" for name in flags} | OTHER_PROGRAMS_FLAGS
    assert set(re.findall(r"(?<![-\w])--([a-z_]+)", text)) <= known
