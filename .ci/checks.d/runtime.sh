# The suite kills the service five times. Here it is a hundred.
CROWDGAZE_KILLS=100 pytest -q -s -m slow tests/runtime/test_survive_crashes.py -k kill_9
