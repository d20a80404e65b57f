"""The benchmarks. Entrants take turns, so that a machine's slow spells fall on all alike."""
