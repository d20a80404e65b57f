"""Fresh installs, as BUILD.md describes them. They download every dependency."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, TINY_FLAGS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_trains_and_exports_from_another_folder(source, tmp_path):
    def call(*arguments):
        subprocess.run(list(map(str, arguments)), cwd=tmp_path, check=True)

    clone, programs = tmp_path / "clone", tmp_path / "venv" / "bin"
    call("git", "clone", "--quiet", ROOT, clone)
    package = f"git+{clone.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", clone)
        (package,) = (tmp_path / "dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "venv")
    call(programs / "pip", "install", "--quiet", "--no-compile", package)
    shutil.rmtree(clone)
    flags = ["--env=HalfCheetah-v4", "--steps=100", "--eval_episodes=1", *TINY_FLAGS]
    call(programs / "python", "-m", "apps.ddpg", "--run_dir=run", *flags)
    call(programs / "tfrl", "sac", "--run_dir=other", *flags)
    call(programs / "tfrl", "export", "--run_dir=run", "--out=policy")
    assert (tmp_path / "policy" / "policy.tflite").stat().st_size > 1000
    assert (tmp_path / "run" / "export" / "saved_model" / "saved_model.pb").exists()
    shutil.rmtree(tmp_path / "venv")
