"""Trains DQN on real and imagined batches: python -m apps.imagined_dqn --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("imagined_dqn")
