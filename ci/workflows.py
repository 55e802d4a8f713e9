"""Writes this repository's gate and history workflows. Run it after editing perf_history/starter/files."""

from pathlib import Path

from perf_history.starter.workflows import OWN, workflow_files

for name, text in workflow_files(OWN, "main").items():
    (Path(__file__).parents[1] / name).write_text(text)
