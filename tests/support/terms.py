"""What reference/terms.R recorded, on simulated data."""

import json
from pathlib import Path

import pandas as pd

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "terms.json").read_text("utf-8"))
DATA, NEW = (pd.DataFrame(RECORDED[part]).drop(columns="_row", errors="ignore") for part in ("data", "new"))
