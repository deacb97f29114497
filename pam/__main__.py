"""`python -m pam`, for where the `pam` command is not on the path."""

from pam.cli.main import main

if __name__ == "__main__":
    main()
