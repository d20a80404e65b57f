"""Trains π-IW: python -m apps.pi_iw --env=tfrl/KeyDoor-v1"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("pi_iw")
