"""A policy as files that load without tfrl: writing, describing and opening them."""
