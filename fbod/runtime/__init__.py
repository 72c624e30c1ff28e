"""The machine: its GPU, cores, memory and threads, and seeds."""
