from crowdgaze.cli import program

program()
