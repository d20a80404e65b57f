"""Runs an app over seeds and a grid: python -m apps.sweep --app=ppo --out=DIR -- --env=ID"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("sweep")
