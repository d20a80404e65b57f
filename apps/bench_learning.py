"""Times how soon each library reaches a return: python -m apps.bench_learning"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("bench_learning")
