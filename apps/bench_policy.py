"""Times exported policies: python -m apps.bench_policy"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("bench_policy")
