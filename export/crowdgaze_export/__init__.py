"""The workstation side: datasets, training, export and the study."""
