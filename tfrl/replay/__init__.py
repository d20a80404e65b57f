"""The replay buffer: one ring of rows in variables, and views of it."""
