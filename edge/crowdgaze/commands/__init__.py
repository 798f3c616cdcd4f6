"""One module for each `crowdgaze` subcommand."""
