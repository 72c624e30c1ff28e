"""Active learning: label budgets, uncertainty, what to label next, and the blur filter."""
