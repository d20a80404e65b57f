"""`python -m tfrl` is the `tfrl` command."""

from tfrl.cli.main import main

if __name__ == "__main__":
    main()
