"""Trains Rainbow: python -m apps.rainbow --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("rainbow")
