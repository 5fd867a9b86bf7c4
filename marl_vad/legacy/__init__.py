"""What the runs of earlier formats need: their settings, their checkpoints and their networks."""
