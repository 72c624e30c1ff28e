"""The output folder: its jobs, their results, and the data that they ran on."""
