"""Training: `pipeline.py` orders the stages, `loop.py` runs one, and `learner.py` takes a step."""
