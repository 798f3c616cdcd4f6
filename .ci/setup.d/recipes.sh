# The recipes fetch BlazePose with npm.
command -v npm >/dev/null || apt-get install -y -qq --no-install-recommends npm
