"""The apps. Each runs as `python -m apps.NAME`, or as `tfrl NAME`."""
