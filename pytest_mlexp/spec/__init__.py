"""What is asked: factors, spaces, metrics, splits and experiments. It fits nothing."""
