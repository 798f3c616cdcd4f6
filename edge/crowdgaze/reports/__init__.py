"""Reports and poses as tables, CSV, JSON and a page."""
