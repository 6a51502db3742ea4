"""Places in this checkout."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
ALERTS = ROOT / "alerts"
TOOLS = ROOT / ".tools"  # programs that tests fetch for themselves
RIG = ROOT / ".rig"  # `make rig` installs vLLM here
