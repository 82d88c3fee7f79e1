"""What a console script does."""

from helpdesk.cli import main

main()
