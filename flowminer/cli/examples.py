"""`example`: the files that ship with flowminer."""

import sys
from pathlib import Path

from flowminer.errors import UsageError

EXAMPLES = {
    "config": "config/flowminer.yaml",
    "unit": "systemd/flowminer.service",
    "prometheus": "config/prometheus.yml",
    "alertmanager": "config/alertmanager.yml",
    "template": "config/flowminer.tmpl",
    "rules": "config/prometheus-rules.yml",
    "dashboard": "config/grafana-dashboard.json",
}


def show_example(name: str | None) -> None:
    if name not in EXAMPLES:
        raise UsageError(f"name one of the examples: {', '.join(EXAMPLES)}")
    package = Path(__file__).parent.parent
    folder = package / "examples" if (package / "examples").is_dir() else package.parent  # a wheel, or a checkout
    sys.stdout.write((folder / EXAMPLES[name]).read_text())
