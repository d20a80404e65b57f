"""Trains a team of PPOs: python -m apps.multi_ppo --env=mpe2.simple_spread_v4"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("multi_ppo")
