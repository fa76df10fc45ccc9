import sys

from interp.cli import main

sys.exit(main(["divergence", *sys.argv[1:]]))
