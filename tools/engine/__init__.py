"""Training: recipes, the trainer, run directories, distribution over ranks, and the scheduler."""
