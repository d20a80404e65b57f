"""The one training loop, and all that it writes: logs, checkpoints and exports."""
