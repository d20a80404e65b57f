"""Trains DAgger: python -m apps.dagger --env=CartPole-v1 --expert=RUN"""

from tfrl.cli.main import main

if __name__ == "__main__":
    main("dagger")
