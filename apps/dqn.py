"""Trains DQN: python -m apps.dqn --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("dqn")
