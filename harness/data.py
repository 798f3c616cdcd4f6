"""Where the open data is. docs/data.md says where each set comes from."""

import os
from pathlib import Path

DATA = Path(os.environ.get("CROWDGAZE_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
