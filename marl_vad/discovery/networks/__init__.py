"""The networks and loss terms that only models of video have."""
