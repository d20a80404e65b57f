"""Trains PPO: python -m apps.ppo --env=Hopper-v4"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("ppo")
