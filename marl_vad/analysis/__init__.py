"""Statistics: arrays and frames in, frames out. No I/O."""
