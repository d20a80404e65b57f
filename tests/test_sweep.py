import json

import pytest

from tests.support import ROOT
from tfrl.cli.main import main

QUICK = [
    "--env=tests.toys:Faulty-v0",
    "--steps=30",
    "--hidden=4",
    "--noexport",
    "--eval_episodes=1",
]


def test_a_failed_run_stops_no_other_and_a_second_sweep_repeats_only_it(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "apps.py").touch()  # of the user's own project
    grid = {"env_kwargs": [{"fault": "shape", "at": 0}, {"colour": "../red"}], "gamma": 0.5}
    flags = [
        "--app=DDPG",
        "--seeds=3,4",
        f"--grid={json.dumps(grid)}",
        "--jobs=2",
        f"--out={tmp_path}",
    ]
    for unfinished in (4, 2):
        with pytest.raises(SystemExit):
            main("sweep", [*flags, "--", *QUICK])
        printed = capsys.readouterr()
        assert f"of which {unfinished} are not finished" in printed.out
        assert printed.out.count("unexpected keyword argument 'colour'") == 2
        assert "2 of 4 runs failed" in printed.err
    saved = [json.loads(path.read_text())["settings"] for path in tmp_path.glob("*/config.json")]
    assert sorted((each["seed"], each["gamma"]) for each in saved) == [(3, 0.5), (4, 0.5)]
    main("plot", [str(tmp_path)])
    assert "| 2 | 30 |" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--app=dpg"], "Did you mean ddpg?"),
        (["--app=ppo", '--grid={"gama": [1]}'], "Did you mean --gamma?"),
        (["--app=ppo", '--grid={"gamma": [0.9, 2]}'], "--gamma must be"),
        (["--app=ppo", '--grid={"gamma": []}'], "not 0"),
        (["--app=ppo", "--", "--seed=1"], "sweep sets --seed itself"),
    ],
)
def test_a_bad_sweep_starts_nothing(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main("sweep", [f"--out={tmp_path}/out", *flags])
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
