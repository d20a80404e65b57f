"""Plays episodes with a run's agent or an export: python -m apps.evaluate --run_dir=RUN"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("evaluate")
