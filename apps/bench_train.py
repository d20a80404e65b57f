"""Times training against Stable-Baselines3 and SBX: python -m apps.bench_train"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("bench_train")
