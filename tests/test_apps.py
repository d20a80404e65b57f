"""The apps, as a user runs them."""

import json
import os
import pty
import subprocess
import sys

import pytest

import tfrl
from tests.support import (
    ROOT,
    TINY_FLAGS,
    command,
    rows,
    run,
    slow,
    user_environment,
)
from tfrl.cli.main import APPS, main

OWN = "--env=tests.toys:Faulty-v0"


def refusal(capsys, app, *flags):
    with pytest.raises(SystemExit) as stop:
        main(app, list(map(str, flags)))
    message = capsys.readouterr().err
    assert stop.value.code in (1, 2)
    assert message.startswith("error: ")
    assert message.count("\n") == 1
    return message


def last_json(text):
    return json.loads(text.splitlines()[-1])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            ["--env=HalfCheeta-v4"],
            "Unknown environment 'HalfCheeta-v4'. Did you mean HalfCheetah-v4?",
        ),
        (["--env=CartPole-v1"], "action space is Discrete(2)"),
        ([OWN, '--env_kwargs={"fault": "unbounded"}'], "unbounded"),
        ([OWN, "--steps=-5"], "--steps must be at least 1"),
        ([], "Name an environment"),
        (["--env=nowhere:Id-v0"], "Cannot import nowhere"),
        ([OWN, '--env_kwargs={"colour": 1}'], "colour"),
        ([OWN, "--wrapper=tests.toys:double"], "Did you mean doubled?"),
        ([OWN, "--preset=episode"], "Did you mean episodic?"),
        ([OWN, "--resume"], "resume needs run_dir"),
        ([OWN, "--replay_capacity=1e12"], "TB of memory"),
        ([OWN, "--hindsight=future"], "goal environment"),
        ([OWN, "--run_dir=/dev/null/run"], "Cannot write /dev/null/run"),
    ],
)
def test_input_that_cannot_work_ends_with_one_line_and_no_run(flags, cause, capsys, tmp_path):
    assert cause in refusal(capsys, "ddpg", *flags)
    assert list(tmp_path.iterdir()) == []


def test_help_and_early_errors_need_no_tensorflow(tmp_path):
    program = """
import contextlib, sys, tfrl
from tfrl.cli.main import APPS, main
main(arguments=[])
for name in APPS:
    main(name, ["--help"])
with contextlib.suppress(SystemExit):
    main("ddpg", ["--env=CartPole-v1"])
assert "tensorflow" not in sys.modules
from absl import flags
assert not {"env", "steps"} & set(flags.FLAGS)
"""
    printed = run([sys.executable, "-c", program], tmp_path).stdout
    assert "--train_every" in printed
    assert "(default: 256,256)" in printed


def test_every_app_has_a_module_and_every_public_name_loads():
    assert {path.stem for path in (ROOT / "apps").glob("[a-z]*.py")} == set(APPS)
    assert [getattr(tfrl, name).__name__ for name in tfrl.__all__] == tfrl.__all__


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """A finished run in its default directory, and what it printed."""
    home = tmp_path_factory.mktemp("home")
    done = run(command("ddpg", "--env=pendulum-v1", "--steps=400", *TINY_FLAGS), home)
    (folder,) = (home / "runs").iterdir()
    return folder, done


def test_a_run_is_quiet(pendulum):
    folder, done = pendulum
    assert folder.name.startswith("ddpg-Pendulum-v1-s0-2")
    assert all(line.startswith("step ") for line in done.stderr.splitlines())
    assert "step 400/400" in done.stderr
    assert "\r" not in done.stderr
    assert len(done.stdout.splitlines()) == 2


def test_a_checkpoint_holds_what_compile_came_to(pendulum):
    assert tfrl.load(pendulum[0]).settings.compile == "xla"


@pytest.mark.parametrize("tool", [["export", "--out=quiet"], slow(["evaluate", "--episodes=1"])])
def test_the_tools_are_quiet(tool, pendulum, tmp_path):
    # TensorFlow announces oneDNN, which on some processors is on unasked.
    arguments = ["env", "TF_ENABLE_ONEDNN_OPTS=1", *command(*tool, f"--run_dir={pendulum[0]}")]
    assert run(arguments, tmp_path).stderr == ""


def test_export_and_evaluate(pendulum, capsys, tmp_path):
    folder, _ = pendulum
    main("export", [f"--run_dir={folder}", "--out=lite", "--format=tflite", "--checkpoint=best"])
    assert {path.name for path in (tmp_path / "lite").iterdir()} == {"policy.tflite", "policy.json"}
    (tmp_path / "lite" / "policy.tflite").rename("alone.tflite")
    expected = float(rows(folder / "eval.csv")[-1]["mean_return"])
    for flags in (
        [f"--run_dir={folder}"],
        [f"--policy={folder}/export"],
        [f"--policy={folder}/export/saved_model"],
        ["--policy=alone.tflite", "--env=Pendulum-v1"],
    ):
        main("evaluate", flags)
        result = last_json(capsys.readouterr().out)
        assert list(result) == ["episodes", "mean_return", "std_return", "mean_length"]
        assert result["mean_return"] == pytest.approx(expected, rel=1e-2)
    assert "made for observations" in refusal(capsys, "evaluate", f"--run_dir={folder}", OWN)
    assert "the environment gives" in refusal(capsys, "evaluate", "--policy=alone.tflite", OWN)
    assert "is not the SavedModel" in refusal(capsys, "evaluate", f"--policy={folder}/curve.png")
    assert "no run at" in refusal(capsys, "export", "--run_dir=nowhere")


def test_a_run_is_protected(pendulum, capsys):
    where = f"--run_dir={pendulum[0]}"
    assert "--resume" in refusal(capsys, "ddpg", "--env=Pendulum-v1", where)
    assert "--hidden cannot change" in refusal(capsys, "ddpg", where, "--resume", "--hidden=3")
    assert "a run of ddpg, not of sac" in refusal(capsys, "sac", where, "--resume")


def test_a_module_that_a_run_names_is_imported_only_when_it_is_given_again(capsys, tmp_path):
    own = ["--env=tests.toys:Match-v0", "--wrapper=tests.toys:doubled"]
    main("ddpg", [*own, "--run_dir=run", "--steps=9", "--noprogress", *TINY_FLAGS])
    main("ddpg", [*own, "--run_dir=run", "--resume", "--steps=12", "--resume_episode=replay"])
    main("evaluate", ["--run_dir=run", *own])
    assert tfrl.load("run").settings.hidden == (16,)
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    for name in ("config.json", "export/policy.json"):
        path = tmp_path / "run" / name
        path.write_text(path.read_text().replace("tests.toys", "planted"))
    capsys.readouterr()
    for flags in (
        ["evaluate", "--run_dir=run"],
        ["evaluate", "--policy=run/export"],
        ["ddpg", "--run_dir=run", "--resume"],
    ):
        assert "--env=planted:Match-v0 --wrapper=planted:doubled" in refusal(capsys, *flags)
    main("export", ["--run_dir=run"])


@pytest.mark.slow
def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    flags = ["--env=Pendulum-v1", "--steps=200", "--noexport", "--eval_episodes=0"]
    subprocess.run(["stty", "cols", "120", "rows", "20"], stdin=theirs, check=True)
    subprocess.run(command("ddpg", *flags), stderr=theirs, env=user_environment(), check=True)
    last = os.read(ours, 1 << 16).decode().rpartition("\r100%|")[2].splitlines()[0]
    assert "step 200/200" in last
    assert all(part in last for part in ("steps/s", "left", "return -"))


@pytest.mark.slow
def test_workers_do_not_load_tensorflow(tmp_path):
    flags = [OWN, '--env_kwargs={"fault": "tensorflow", "at": 2}', "--vector=async"]
    assert "is loaded: False" in run(command("ddpg", *flags), tmp_path, check=False).stderr
