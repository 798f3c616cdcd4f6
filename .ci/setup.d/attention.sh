#!/bin/sh
# The browser in which the report and the set-up page are tested.
set -eu
apt-get install -y --no-install-recommends chromium fonts-dejavu-core fonts-liberation
