"""Times the replay buffer: python -m apps.bench_replay"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("bench_replay")
