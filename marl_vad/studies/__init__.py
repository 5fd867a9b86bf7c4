"""From presets, study files and flags to the runs that they ask for."""
