"""Exports a run's policy: python -m apps.export --run_dir=RUN"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("export")
