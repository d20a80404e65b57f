"""Comparing runs, on run directories that are written by hand."""

import json

import numpy as np
import pytest

from tfrl.cli.main import main
from tfrl.run.comparison import compare, interquartile_mean


def write_run(folder, returns, app="dqn", every=10, newline="\n", **settings):
    folder.mkdir(parents=True)
    settings = {"env": "CartPole-v1", "seed": folder.name, "run_dir": str(folder), **settings}
    config = {"format": 1, "app": app, "settings": settings}
    (folder / "config.json").write_text(json.dumps(config))
    lines = [f"{every * n},{value},{60 * n}" for n, value in enumerate(returns, 1)]
    text = newline.join(["step,mean_return,seconds", *lines, ""])
    (folder / "eval.csv").write_bytes(text.encode("utf-8" if newline == "\n" else "utf-8-sig"))
    return str(folder)


def test_the_interquartile_mean():
    assert interquartile_mean(np.array([100, 1, 3, 2, -50, 4, 5, 6])) == 3.5
    assert interquartile_mean(np.array([1, 2, 9])) == 4


def test_runs_are_grouped_by_what_differs(tmp_path, capsys):
    sweep = tmp_path / "sweep"
    write_run(sweep / "a", [1, 2, 7], sampler="uniform", hidden=[8])
    write_run(sweep / "b", [3, 6], sampler="uniform", hidden=[8], newline="\r\n")
    write_run(sweep / "c", [5, 5], sampler="$a|b$", hidden=[8])
    other = write_run(tmp_path / "d", [9], app="rainbow", sampler="uniform", hidden=[99], atoms=3)
    main("plot", [str(sweep), other, str(sweep / "a"), f"--out={tmp_path}/out.SVG"])
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| dqn, sampler=uniform | 2 | 20 | 4 | 2 to 6 | 2; 6 | 2.5 |",
        "| dqn, sampler=$a\\|b$ | 1 | 20 | 5 |  | 5 | 2.0 |",
        "| rainbow, sampler=uniform | 1 | 10 | 9 |  | 9 | 1.0 |",
    ]
    assert "sampler=$a|b$ (n=1)" in (tmp_path / "out.SVG").read_text()


def test_a_metric_is_found_in_any_letter_case(tmp_path):
    run = write_run(tmp_path / "a", [])
    (tmp_path / "a" / "eval.csv").write_text("step,return_Alice,seconds\n1,7,1\n")
    for metric in ("return_Alice", "RETURN_alice"):
        assert compare([run], metric, "step")[0].middle.tolist() == [7]


def test_a_seed_that_is_there_twice_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="the same seed"):
        compare([write_run(tmp_path / name, [1], seed=0) for name in "ab"], "mean_return", "step")


def test_runs_meet_on_one_axis(tmp_path):
    runs = write_run(tmp_path / "a", [0, 10, 20, 30]), write_run(tmp_path / "b", [0, 30], every=15)
    (curve,) = compare(runs, "mean_return", "step")
    assert (curve.x.tolist(), curve.middle.tolist()) == ([15, 20, 30], [2.5, 10, 25])
    assert compare(runs, "mean_return", "seconds")[0].middle.tolist() == [0, 20]
    (long,) = compare([write_run(tmp_path / "c", [7] + [0, 2] * 200)], "mean_return", "step")
    assert long.middle.tolist() == [3] + [1] * 199


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Name at least one run"),
        (["nowhere"], "no run at nowhere"),
        (["a", "--out=a.gif"], "end in .png or .svg"),
        (["a", "--metric=mean_retrun"], "Did you mean mean_return?"),
        (["a", "damaged"], "is damaged"),
    ],
)
@pytest.mark.filterwarnings("always")
def test_input_that_cannot_work(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "a", [1]), write_run(tmp_path / "damaged", ["x"])
    with pytest.raises(SystemExit):
        main("plot", flags)
    assert cause in capsys.readouterr().err
