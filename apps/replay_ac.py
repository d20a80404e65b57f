"""Trains an actor-critic from replay: python -m apps.replay_ac --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("replay_ac")
