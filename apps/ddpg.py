"""Trains DDPG: python -m apps.ddpg --env=HalfCheetah-v4"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("ddpg")
