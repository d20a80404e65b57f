"""Every setting, written once. Flags, help, validation and config.json derive from these."""
