"""Train a teacher and score it against the baselines. The same as `imt-gym train`."""

import sys

from imt_agents.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
