"""The paper's own video method, which has no network in it: `crowdgaze run --preset paper`."""
