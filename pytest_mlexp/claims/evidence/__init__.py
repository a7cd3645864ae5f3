"""From the scores on one dataset to an estimate with an interval."""
