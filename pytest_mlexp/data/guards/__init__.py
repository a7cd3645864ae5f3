"""Guards against data that gives the answers away."""
