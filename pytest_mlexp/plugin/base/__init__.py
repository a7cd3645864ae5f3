"""The models of the git revision that --mlexp-base names.

The revision's files are written to a temporary folder, and a second pytest runs there. It runs a
test until that reaches its gate, and waits. The gate's estimators never leave that process: it is
sent today's data and splits, and fits them through this run's scheduler and database.
"""
