"""The support vector machine, and the solver that cross-validates it quickly."""
