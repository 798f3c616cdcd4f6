"""From labelled crops to a model folder."""
