"""Trains quantile regression DQN: python -m apps.qr_dqn --env=CartPole-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("qr_dqn")
