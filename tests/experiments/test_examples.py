import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PRINTS = {
    "compare_detectors.py": r"(?s)wandering\nstreammahal halflife=50 +0\.9.*HalfSpaceTrees.*Mean of 2",
    "explain_alerts.py": r"row 1500: flow is 78\.0, expected 8[67]\.\d",
    "server_metrics.py": r"history.csv: 43,200 rows",
    "river_pipelines.py": r"Detector ROCAUC: 9.*\n.*Classifier Accuracy: [89].*\nWhitener .* Accuracy: [89]",
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)
