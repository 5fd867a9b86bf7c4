"""The model of video that formats 1 and 2 stored."""
