"""Finding agents in video: training, and the measurements of what was found."""
