"""Trains TD3: python -m apps.td3 --env=HalfCheetah-v4"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("td3")
