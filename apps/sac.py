"""Trains soft actor-critic: python -m apps.sac --env=HalfCheetah-v4"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("sac")
