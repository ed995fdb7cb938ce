"""`python run.py ...` in a checkout is the same program as `mmda ...`."""

import sys

from mmda_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
