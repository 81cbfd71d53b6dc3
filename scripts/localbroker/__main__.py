"""What scripts/broker runs."""

import sys

from .command import main

sys.exit(main(sys.argv[1:]))
