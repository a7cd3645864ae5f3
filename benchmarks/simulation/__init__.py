"""What the studies of error rates share: learners, populations, claims and their rates."""
