"""Compares runs: python -m apps.plot RUN... --out=curves.png"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("plot")
