"""`albert-tf` from a checkout: no command means `pretrain`, and no arguments means the demo."""

import sys

from albert_tf.cli.main import main

if __name__ == "__main__":
    arguments = sys.argv[1:] or ["demo"]
    if arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version"):
        arguments.insert(0, "pretrain")
    sys.exit(main(arguments))
