import subprocess
import sys


def test_the_demo_plays_every_scene_with_no_key(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "secondchair", "demo"],
        env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    shown = " ".join(done.stdout.split())
    for expected in (
        "advisor Retries will charge twice",
        "advisor sealed: sc1.",
        "I was told: Add the column as nullable",
        "advisor error: overloaded executor No advice this time",
        "claude-sonnet-5 cannot advise claude-opus-5",
        "kept for 35 days",
        "characters never reached the model",
        "Code execution tool: not eligible under zdr",
    ):
        assert expected in shown
    assert done.stderr == ""
    assert not list(tmp_path.iterdir())
