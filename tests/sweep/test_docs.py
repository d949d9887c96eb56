"""The programs in docs/python.md, as they are printed there."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import PROJECT, TINY

# The one change: a model that trains in seconds.
_SMALL_MODEL = f"""
import blursweep
flags = blursweep.RecipeFlags
blursweep.RecipeFlags = lambda **given: flags(**given | {TINY})
"""


@pytest.mark.slow
def test_the_programs_run_one_after_another(scenes, tmp_path):
    shutil.copytree(scenes, tmp_path / "labelled")
    (tmp_path / "frames/day1").mkdir(parents=True)
    for name in ("frames/day1/0001.jpg", "frame.jpg"):
        shutil.copy(scenes / "test/synthetic_test_0001.jpg", tmp_path / name)
    text = (PROJECT / "docs/python.md").read_text()
    api, stock, mlflow = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    program = [
        *(_SMALL_MODEL, api, "import shutil; shutil.copytree(run.model, 'model')", stock, mlflow),
        "assert list(scores) == ['day1/0001.jpg'] and len(names) == len(found['boxes']) > 0",
        "assert table.blur_score[0] == prediction.blur_score == scores['day1/0001.jpg']",
        "assert table.detections[0][0]['score'] == prediction.detections[0].score",
    ]
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(program)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "report.html" in done.stdout
    assert (tmp_path / "filtered/data.yaml").exists()
