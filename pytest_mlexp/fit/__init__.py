"""From a job and a split to fitted, scored folds."""
