"""The loops behind `crowdgaze run`: one over recordings, and one over a camera that runs unattended."""
