"""Trains A2C: python -m apps.a2c --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("a2c")
