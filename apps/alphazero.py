"""Trains AlphaZero: python -m apps.alphazero --env=tfrl/Corridor-v0"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("alphazero")
