"""Trains meta-weighted Rainbow: python -m apps.meta_rainbow --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("meta_rainbow")
