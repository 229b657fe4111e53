"""A dashboard must not show green where it has no figure."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.compose import DEPLOY
from tests.support.prometheus import panel_queries

NODE = 'job="onceseen-edge", instance="till"'


def test_every_single_figure_has_words_for_when_it_is_missing():
    boards = (json.loads(file.read_text()) for file in (DEPLOY / "grafana/dashboards").iterdir())
    figures = [panel for board in boards for panel in board["panels"] if panel["type"] == "stat"]
    assert {"Release gate", "Unmeasured"} <= {panel["title"] for panel in figures}
    for panel in figures:
        mappings = panel["fieldConfig"]["defaults"]["mappings"]
        assert "not measured" in json.dumps(mappings), panel["title"]


@pytest.mark.parametrize(
    ("trainer", "pinned", "behind"), [(3, 0, 1), (2, 0, 0), (3, 1, 0), (None, 0, None)]
)
def test_no_node_is_called_up_to_date_while_its_trainer_is_unseen(
    prometheus_installed, trainer, pinned, behind
):
    (query,) = (each for each in panel_queries("", "fleet") if "< bool" in each)
    series = {
        f'onceseen:node_version{{{NODE}, home="h"}}': 2,
        f"onceseen_model_pinned{{{NODE}}}": pinned,
        'onceseen:trainer_version{home="h"}': trainer,
    }
    given = [{"series": k, "values": str(v)} for k, v in series.items() if v is not None]
    expected = [] if behind is None else [{"labels": "{}", "value": behind}]
    check = {"expr": query, "eval_time": "0m", "exp_samples": expected}
    case = {"interval": "1m", "input_series": given, "promql_expr_test": [check]}
    Path("case.yml").write_text(json.dumps({"tests": [case]}))
    subprocess.run(["promtool", "test", "rules", "case.yml"], check=True)
