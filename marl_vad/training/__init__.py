"""IPPO as pure functions. No I/O."""
