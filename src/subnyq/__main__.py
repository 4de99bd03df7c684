"""`python -m subnyq` is the command."""

from subnyq.cli import main

main()
